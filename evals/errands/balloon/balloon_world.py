"""A hot-air balloon firm, all made up. Run by setup.sh in an empty folder, with the cache as argument."""

import json
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path
from xml.sax.saxutils import escape

from worldkit import OOXML, Repo, Row, draw, put, put_csv, put_json, put_memory, put_servers, put_table

WORD = f'xmlns:w="{OOXML}/wordprocessingml/2006/main"'
PILOTS = ["Ingrith Soames", "Lucan Thrupp", "Perpetua Gale"]


def paragraph(text: str) -> str:
    """A text that starts with '# ' is a heading."""
    style = '<w:pPr><w:pStyle w:val="Heading1"/></w:pPr>' if text.startswith("# ") else ""
    return f"<w:p>{style}<w:r><w:t>{escape(text.removeprefix('# '))}</w:t></w:r></w:p>"


def table(rows: Sequence[Row]) -> str:
    grid = '<w:gridCol w:w="3000"/>' * len(rows[0])
    cells = ("".join(f"<w:tc>{paragraph(str(value))}</w:tc>" for value in row) for row in rows)
    body = "".join(f"<w:tr>{row}</w:tr>" for row in cells)
    return f"<w:tbl><w:tblPr/><w:tblGrid>{grid}</w:tblGrid>{body}</w:tbl>"


def put_document(name: str, *blocks: str | Sequence[Row], comments: Sequence[tuple[str, str]] = ()) -> None:
    """Writes a plain .docx file of paragraphs and tables. Comments (author, text) are tied to its first paragraphs."""
    xml = [paragraph(block) if isinstance(block, str) else table(block) for block in blocks]
    notes = ""
    for n, (author, text) in enumerate(comments):
        xml[n] = xml[n].replace("</w:p>", f'<w:r><w:commentReference w:id="{n}"/></w:r></w:p>')
        notes += f'<w:comment w:id="{n}" w:author="{author}" w:date="2026-04-06T09:00:00Z">'
        notes += f"{paragraph(text)}</w:comment>"
    styles = '<w:style w:type="paragraph" w:default="1" w:styleId="Normal"><w:name w:val="Normal"/></w:style>'
    for style in ("heading 1", "heading 2", "List Bullet", "List Paragraph"):
        styles += f'<w:style w:type="paragraph" w:styleId="{style.title().replace(" ", "")}">'
        styles += f'<w:name w:val="{style}"/></w:style>'
    contents = {"document": f"<w:body>{''.join(xml)}<w:sectPr/></w:body>", "styles": styles}
    if notes:
        contents["comments"] = notes

    def links(targets: dict[str, str]) -> str:
        items = "".join(
            f'<Relationship Id="rId{n}" Type="{OOXML}/officeDocument/2006/relationships/{kind}" Target="{target}"/>'
            for n, (kind, target) in enumerate(targets.items(), 1)
        )
        return f'<Relationships xmlns="{OOXML}/package/2006/relationships">{items}</Relationships>'

    overrides = "".join(
        f'<Override PartName="/word/{part}.xml" ContentType="application/vnd.openxmlformats-officedocument.'
        f'wordprocessingml.{part}{".main" if part == "document" else ""}+xml"/>'
        for part in contents
    )
    parts = {
        "[Content_Types].xml": f'<Types xmlns="{OOXML}/package/2006/content-types">'
        '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        f'<Default Extension="xml" ContentType="application/xml"/>{overrides}</Types>',
        "_rels/.rels": links({"officeDocument": "word/document.xml"}),
        "word/_rels/document.xml.rels": links({part: f"{part}.xml" for part in contents if part != "document"}),
        **{f"word/{part}.xml": f"<w:{part} {WORD}>{inner}</w:{part}>" for part, inner in contents.items()},
    }
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(name, "w") as archive:
        for part, text in parts.items():
            data = f'<?xml version="1.0" encoding="UTF-8"?>\n{text}'
            archive.writestr(zipfile.ZipInfo(part), data, zipfile.ZIP_DEFLATED)


def documents() -> None:
    put_document(
        "docs/passenger-briefing.docx",
        "# Who can fly",
        "Children must be 8 or over and at least 135 cm tall, to see over the basket.",
        "You must be able to stand for an hour.",
        "# What to bring",
        "Flat shoes and long sleeves.",
        "A camera on a strap.",
    )
    put_document(
        "docs/terms.docx",
        "# Terms of booking",
        "If we cancel for weather you may rebook free of charge. If you cancel, this scale applies.",
        [("Notice given", "Refund"), ("14 days or more", "90%"), ("7 to 13 days", "60%"), ("Under 7 days", "15%")],
        "Gift vouchers last 18 months.",
    )
    put_document(
        "docs/repair-quote.docx",
        "# Quote from Tussock Aerofabric",
        [("Work", "Price"), ("Two new panels", 318), ("Load tape", 74), ("Crown line", 59), ("Inspection", 186)],
        "Prices include tax.",
    )
    put_document(
        "docs/voucher-letter.docx",
        "# You are going ballooning",
        "To pick a date, ring the office on 555-7100.",
        "On the day, ring the weather line on 555-7155 before you set out.",
        "Lost this letter? Ring 555-7100 and we will send another.",
    )
    put_document(
        "marketing/print/2026/leaflet-draft.docx",
        "# Larkspindle Balloons",
        "Cover photo: dawn over the water meadows.",
        "Flights every morning and evening from April to October.",
        comments=[
            ("Hattie Corbel", "Can the name be bigger?"),
            ("Noor Ashgrove", "We may use this photo only if we credit Ysolde Marrack."),
        ],
    )
    put("marketing/print/printer.txt", "Leaflets go to Foxglove Press, folded in three")
    landings = [
        ("Hollin Farm", "Gentle stand-up landing in stubble. Nothing was damaged."),
        ("Cray Bottom Farm", "The basket dragged and flattened four metres of fence."),
        ("Pennywort Farm", "Landed on the headland. The owner walked the field with us and found no harm done."),
        ("Saxel Farm", "Soft landing, but the trailer cracked a gatepost on the way out."),
    ]
    for n, (farm, story) in enumerate(landings, 1):
        put_document(f"reports/landing-{n}.docx", "# Landing report", f"Place: {farm}", story)
    items = ["fuel hoses", "rip line", "basket wires", "radio", "altimeter", "inflation fan", "tether", "pilot light"]
    verbs = ["Inspect", "Test", "Clean", "Record the state of"]
    times = ["before each flight", "after a hard landing", "once a month", "at the end of the season"]
    rules = [
        f"Rule {n}. {draw(f'verb{n}', verbs)} the {draw(f'item{n}', items)} {draw(f'when{n}', times)}."
        for n in range(1, 461)
    ]
    rules[128] = "Rule 129. Stay at least 300 metres above cattle and horses."
    rules[336] = "Rule 337. Stay at least 640 metres above the ostrich farm."
    put_document("docs/operations-manual.docx", "# Operations manual", *rules)


def base() -> None:
    put("base/contacts.txt", "Office: 555-7388\nWeather line: 555-7155\nPropane depot: 555-7621")
    put(
        "base/diary.txt",
        "Mon 11 May: van in for tyres, 08:15\nWed 13 May: call with the fabric mill in Seoul, 19:40\n"
        "Fri 15 May: insurance visit, 14:00",
    )
    put(
        "kit/balloons.txt",
        "Marigold: passengers up to 420 kg in all, burner B3\nBramble: passengers up to 690 kg in all, burner B1\n"
        "Spare burner: B2",
    )
    for burner, jet in [("B1", "JT-2085"), ("B2", "JT-6619"), ("B3", "JT-4732")]:
        put(f"kit/burners/{burner.lower()}.txt", f"Burner {burner}\nJet part number: {jet}\nHose: 1.8 m")
    put(
        "kit/tracker.yaml",
        "device: basket-tracker\nparked:\n  ping_seconds: 900\nflying:\n  ping_seconds: 50\n  low_battery_percent: 50",
    )
    put_csv(
        "flights/saturday-passengers.csv",
        "name,kg",
        [("Aurel Finch", 92), ("Bryony Teal", 68), ("Cosmo Weir", 104), ("Delphine Roke", 77), ("Eamon Sprat", 96)],
    )
    put("flights/saturday-plan.txt", "Launch: Cuckoo Meadow\nBalloon: Marigold\nPilot: Lucan Thrupp")
    put_csv(
        "landing/last-week.csv",
        "day,field",
        [("Monday", "Long Acre"), ("Tuesday", "Rook Piece"), ("Thursday", "Tansy Leas"), ("Friday", "Mill Ham")],
    )
    put_csv(
        "landing/keep-out.csv",
        "field,owner,why",
        [
            ("Long Furrow", "Jocelyn Bask", "bull"),
            ("Tansy Leas", "Hereward Nokes", "seed crop"),
            ("Rook Hill", "Sabine Otterly", "power lines"),
        ],
    )
    put_csv("crew/hours.csv", "pilot,hours_2025", zip(PILOTS, [88, 97, 143], strict=True))
    receipts = [("Propane", "146 kg"), ("Diesel", "62 litres"), ("Propane", "87 kg"), ("Propane", "158 kg")]
    for n, (goods, amount) in enumerate(receipts, 1):
        put(f"receipts/april-{n}.txt", f"Wickmoor Fuels\nGoods: {goods}\nQuantity: {amount}")
    for n, passenger in enumerate(["Delphine Roke", "Aurel Finch", "Cosmo Weir"], 1):
        put(f"waivers/scan{n}.txt", f"Passenger waiver\nSigned by: {passenger}\nWitness: Hattie Corbel")
    first = ["Alma", "Bram", "Cleo", "Dara", "Edda", "Finn", "Greer", "Hugo"]
    last = ["Ansty", "Birkle", "Cobb", "Dunnock", "Eyot", "Frayle"]
    said = ["So quiet up there.", "Worth the early start.", "Bumpy landing, great fun.", "We saw deer!", "Thank you."]
    book = [f"{draw(f'f{n}', first)} {draw(f'l{n}', last)}: {draw(f's{n}', said)}" for n in range(820)]
    book[563] = "Tamsin Quarle: He proposed right above the reservoir and I said yes!"
    put("base/guestbook.txt", book)
    put_memory(
        [
            ("Orsolya Venn", "landowner", ["Bring her a bottle of Pickerel Gold when we land on her farm"]),
            ("Ingrith Soames", "pilot", ["Licence BL-30417"]),
            ("Lucan Thrupp", "pilot", ["Licence BL-58826"]),
            ("Perpetua Gale", "pilot", ["Licence BL-71953"]),
            ("Retrieve van", "vehicle", ["Number plate WM-482-K", "Tows up to 1800 kg"]),
            ("Rufus Dimmock", "former crew", ["Mobile 555-7842", "Lives at 6 Teasel Row"]),
        ]
    )


def database() -> None:
    customers = ["Dermot Yaxley", "Philippa Stroud", "Kasimir Ode", "Wilhelmina Tace", "Jory Pendle"]
    phones = [(name, f"555-7{214 + n * 63}") for n, name in enumerate(customers)]
    put_table("rides.db", "customers", "name TEXT, phone TEXT", phones)
    put_table(
        "rides.db",
        "bookings",
        "customer TEXT, flight_day TEXT, seats INTEGER, paid INTEGER",
        [
            (customers[0], "2026-05-23", 2, 380),
            (customers[2], "2026-05-23", 1, 195),
            (customers[4], "2026-06-06", 3, 540),
        ],
    )
    put_table(
        "rides.db",
        "vouchers",
        "code TEXT, buyer_id INTEGER REFERENCES customers(id), status TEXT, used_by TEXT",
        [
            ("GV-4417", 2, "unused", None),
            ("GV-4471", 4, "unused", None),
            ("GV-4520", 3, "used", "Leopold Garnish"),
            ("GV-4563", 5, "unused", None),
        ],
    )
    flights = [(f"2026-04-{n:02}", draw(f"pilot{n}", PILOTS), draw(f"minutes{n}", range(40, 85))) for n in range(1, 29)]
    put_table("rides.db", "flights", "day TEXT, pilot TEXT, minutes INTEGER", flights)
    put_table(
        "rides.db",
        "cylinders",
        "serial TEXT, state TEXT",
        [("CY-11", "full"), ("CY-26", "empty"), ("CY-34", "condemned"), ("CY-47", "empty"), ("CY-58", "half")],
    )


def website() -> None:
    repo = Repo("website", "Hattie Corbel")
    files = {"index.md": "# Larkspindle Balloons", "prices.md": "Morning flight 195\nEvening flight 180"}
    repo.commit("2026-02-03", "Hattie Corbel", "First pages", files)
    repo.git("checkout", "-b", "winter-offers")
    repo.commit("2026-02-17", "Noor Ashgrove", "Draft the offer page", {"offers.md": "Book with the code FROST-62"})
    repo.git("checkout", "main")
    repo.commit("2026-03-09", "Noor Ashgrove", "How to find us", {"directions.md": "Turn left at the water tower."})


def servers(cache: str) -> None:
    put_servers(cache, "website", "rides.db", "word", "word/bin/word_mcp_server")
    config = json.loads(Path("mcp.json").read_text(encoding="utf-8"))
    # Without this, the server looks online for a newer release of its framework when it starts.
    config["mcpServers"]["word"]["env"] = {"FASTMCP_CHECK_FOR_UPDATES": "off"}
    put_json("mcp.json", config)


if __name__ == "__main__":
    documents()
    base()
    database()
    website()
    servers(sys.argv[1])
