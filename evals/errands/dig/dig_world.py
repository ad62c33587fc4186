"""An archaeological excavation, all made up. Run by setup.sh in an empty folder, with the cache as argument."""

import sys
from pathlib import Path

from worldkit import Repo, Row, draw, folders, put, put_csv, put_json, put_memory, put_servers, put_table

VAULT = ".apps/vault"
TEAM = [  # name, tent, diet, emergency contact
    ("Ottoline Breck", "T1", "none", "555-7102"),
    ("Kwabena Sorley", "T4", "vegan", "555-7468"),
    ("Ilse Marrowby", "T2", "none", "555-7831"),
    ("Renzo Calloway", "T5", "no gluten", "555-7295"),
    ("Yevgenia Thorpe", "T2", "vegan", "555-7640"),
    ("Dacre Nuttall", "T3", "none", "555-7013"),
    ("Philippa Oss", "T1", "vegan", "555-7586"),
]


def camp() -> None:
    put("camp/access.txt", "Wether Knoll\nField gate padlock: 62-19-40\nPark by the barn, not on the verge")
    put_csv("camp/team.csv", "name,tent,diet,emergency_contact", TEAM)
    put("camp/inducted.txt", ["Safety induction, signed:", *(row[0] for n, row in enumerate(TEAM) if n != 5)])
    put("camp/water.txt", "Bowser reading, Monday\nCapacity: 900 litres\nLeft: 340 litres")
    put("camp/shopping.txt", "tea bags\nsun cream\nstring")
    put(
        "camp/rota.csv",
        "day,cook,washing_up\nMon,Ilse,Renzo\nTue,Dacre,Philippa\nWed,Renzo,Ilse\nThu,Renzo,Kwabena\nFri,Ottoline,Dacre",
    )
    put("admin/county/2026/consents/excavation-permit.txt", "County heritage office\nPermit EXC/7745/K\nEnds 30 August")
    put("admin/county/2026/letters/footpath.txt", "The footpath stays open during the work.")
    put("admin/landowner.txt", "Mrs Aldith Greaves, Knoll Farm")
    hire = [
        ("mini digger", 3, 140),
        ("portable toilet", 20, 9),
        ("pump", 4, 22),
        ("fence panels", 20, 6),
        ("generator", 7, 19),
    ]
    put_csv("admin/hire.csv", "item,days,price_per_day", hire)
    put(
        "kit/station.cfg",
        "# total station\nunits = metres\nprism_height = 1.30\ninstrument_height = 1.30\nangle_mode = gon",
    )
    put_json("kit/drone.json", {"survey": {"altitude": 60, "overlap": 75}, "return_home": {"altitude": 60}})
    for name in ["TA_0412", "TB_0413", "TA_0419", "TC_0420", "TB_0426", "TB_0431"]:
        put(f"camera/{name}.jpg", f"stand-in for the photograph {name}")
    folders("photos/trench-a")
    for code, sample, result in [("r1", "S-14", "dated"), ("r2", "S-22", "failed"), ("r3", "S-37", "dated")]:
        put(f"lab/report-{code}.txt", f"Corvane Radiocarbon\nSample: {sample}\nResult: {result}")
    put_csv(
        "lab/samples.csv",
        "sample,context,material",
        [("S-14", 104, "charcoal"), ("S-22", 217, "bone"), ("S-37", 309, "seed"), ("S-41", 211, "charcoal")],
    )
    codes = ["SPOT", "SPOT", "SPOT", "EDGE", "BASE", "TOP"]
    points: list[Row] = [
        (f"P{n:04}", draw(f"e{n}", range(400, 520)), draw(f"n{n}", range(700, 860)), draw(f"k{n}", codes))
        for n in range(1, 1301)
    ]
    points[946] = ("P0947", 463, 812, "HEARTH")
    put_csv("survey/points.csv", "point,east,north,code", points)
    put_memory(
        [
            ("Aldith Greaves", "landowner", ["Moves her sheep on Saturdays", "Landline 555-7924"]),
            ("Corvane Radiocarbon", "lab", ["Our customer number is CRC-3391", "Located in Brisbane"]),
            ("Hamish Ure", "specialist", ["Identifies coins"]),
            ("Leocadia Pym", "specialist", ["Identifies glass"]),
        ]
    )


def database() -> None:
    contexts = [(104, "A"), (108, "A"), (211, "B"), (217, "B"), (302, "C"), (309, "C")]
    put_table("site.db", "contexts", "number INTEGER, trench TEXT", contexts)
    materials = ["flint", "bone", "slag", "tile"]
    bulk = [(draw(f"cx{n}", contexts)[0], draw(f"m{n}", materials), draw(f"g{n}", range(3, 60))) for n in range(1, 87)]
    put_table("site.db", "bulk_finds", "context INTEGER, material TEXT, grams INTEGER", bulk)
    put_table(
        "site.db",
        "small_finds",
        "code TEXT, object TEXT, context INTEGER, finder TEXT, box TEXT",
        [
            ("SF1", "bronze pin", 104, "Ilse Marrowby", "BX-12"),
            ("SF2", "glass bead", 211, "Dacre Nuttall", "BX-12"),
            ("SF3", "silver coin", 309, "Renzo Calloway", "BX-31"),
            ("SF4", "antler comb", 217, "Philippa Oss", "BX-58"),
            ("SF5", "iron key", 108, "Ilse Marrowby", "BX-26"),
            ("SF6", "bottle cap", 302, "Dacre Nuttall", "BX-26"),
        ],
    )


def note(name: str, body: str, **properties: str) -> None:
    front = "".join(f"{key}: {value}\n" for key, value in properties.items())
    put(f"{VAULT}/{name}.md", (f"---\n{front}---\n" if front else "") + body)


def vault() -> None:
    for letter, supervisor, status, depth, text in [
        ("A", "Ottoline Breck", "open", 85, "Over the ring ditch. See [[Ring ditch]]."),
        ("B", "Yevgenia Thorpe", "open", 135, "Across the entrance. See [[Cobbled track]]."),
        ("C", "Kwabena Sorley", "open", 60, "By the hedge. See [[Corn drier]]."),
    ]:
        body = f"# Trench {letter}\n\n{text}\n\nDepth so far: {depth} cm"
        note(f"Trenches/Trench {letter}", body, supervisor=supervisor, status=status, tags="[trench]")
    for name, period, drawing, text in [
        ("Ring ditch", "Bronze Age", "DR-207", "V-shaped, recut once."),
        ("Cobbled track", "Roman", "DR-344", "Two wheel ruts."),
        ("Corn drier", "Roman", "DR-518", "Stone flue, heavy scorching."),
        ("Post row", "unknown", "DR-129", "Five holes in a line."),
        ("Boundary wall", "Roman", "DR-460", "Robbed to the footings."),
    ]:
        note(f"Features/{name}", f"# {name}\n\n{text}\n\nSection drawing: {drawing}", period=period, tags="[feature]")
    for day, visitors, text in [
        ("06", 14, "Turf off in all trenches."),
        ("07", 9, "Rain until noon. The pump was borrowed from Jocelyn Maddern."),
        ("08", 37, "A coach party came by."),
        ("09", 18, "Hot. Sieved the spoil heap."),
    ]:
        note(f"Diary/2026-07-{day}", f"# {int(day)} July\n\n{text}\n\nVisitors: {visitors}", tags="[diary]")
    note("Open day", "# Open day\n\nTo bring:\n\n- gazebo\n- handling box\n- donation tin")
    note("Method", "# Method\n\nSingle context recording. Sieve every fifth bucket.")
    topics = ["ditches", "field systems", "burnt mounds", "trackways", "querns", "loom weights"]
    books = [
        f"- Offprint {n}: on {draw(f't{n}', topics)}, {draw(f'y{n}', range(1950, 2020))}, "
        f"shelf {draw(f's{n}', 'DEFGH')}{draw(f'z{n}', range(10, 60))}"
        for n in range(1, 521)
    ]
    books[402] = "- Offprint 403: on beaver dams, 1987, shelf K73"
    note("Offprints", "# Offprints\n\n" + "\n".join(books))


def report() -> None:
    repo = Repo("report", "Merrin Voysey")
    files = {"summary.md": "# Summary\n\nThree trenches were opend in July.", "methods.md": "# Methods\n\nDug by hand."}
    repo.commit("2026-07-10", "Merrin Voysey", "Outline", files)
    repo.commit("2026-07-13", "Tancred Hoole", "Geology chapter", {"geology.md": "# Geology\n\nChalk under loam."})
    repo.commit("2026-07-15", "Merrin Voysey", "Thank the funders", {"thanks.md": "Funded by grant HG-80416."})
    repo.commit("2026-07-18", "Sabeth Lorrimer", "Shorten the thanks", {"thanks.md": "With thanks to our funders."})
    repo.git("branch", "county-comments")


if __name__ == "__main__":
    camp()
    database()
    vault()
    report()
    notes = str(Path.cwd() / VAULT)
    put_servers(sys.argv[1], "report", "site.db", "obsidian", "mcpvault/node_modules/.bin/mcpvault", notes)
