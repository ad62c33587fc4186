"""The office of a small island ferry, all made up. Run by setup.sh in an empty folder, with the cache as argument."""

import sys
from pathlib import Path

from worldkit import Repo, Row, draw, folders, put, put_csv, put_json, put_memory, put_servers, put_table, put_workbook

VESSELS = ["Skarv", "Lomvi", "Tystie"]
CREW = [  # name, role, mobile, medical valid until
    ("Ragna Holtevik", "skipper", "555-2306", "2027-08-31"),
    ("Fergal Mabbott", "skipper", "555-2871", "2026-05-19"),
    ("Isolde Crumm", "skipper", "555-2459", "2028-01-12"),
    ("Teodor Wask", "deckhand", "555-2038", "2026-11-02"),
    ("Nuala Brisk", "deckhand", "555-2794", "2027-03-25"),
]


def office() -> None:
    put("office/pier.txt", "North pier hut\nVHF working channel: 71\nKey safe: 8K-3052\nFuse box is behind the door")
    put("office/on-call.txt", "Duty engineer this week: Anselm Roake\nNext week: Bettany Quill")
    put(
        "office/standing-orders.md",
        "# Standing orders\n\n1. Count heads twice.\n2. No sailing in gusts above 35 knots.\n3. Dogs on leads.",
    )
    put("weather/tomorrow.txt", "Sound of Varra\nWind: SW 28 knots\nGusts: 43 knots\nSwell: 2 m\nVisibility: moderate")
    put("notices/board.txt", "PASSENGER NOTICES\nThe waiting room closes at dusk.\nBicycles travel free in October.")
    put(
        "config/kiosk.toml",
        '[screen]\ntimeout = 45\nlanguage = "en"\n\n[card_reader]\ntimeout = 45\nretries = 2\n\n[printer]\ncut = true',
    )
    put_json("config/gate.json", {"name": "north", "beep": True, "lanes": {"foot": {"max": 60}, "car": {"max": 12}}})
    for vessel, seats, engine in zip(VESSELS, [74, 118, 36], ["Dorrin D6", "Halvmek 9T", "Dorrin D4"], strict=True):
        put(f"vessels/{vessel.lower()}/particulars.txt", f"MV {vessel}\nPassengers: {seats}\nEngine: {engine}")
    put("vessels/lomvi/papers/yard/liferaft-service.txt", "Raft serviced at Gannet Yard\nCertificate LR-58264-Q")
    put("vessels/skarv/papers/liferaft-service.txt", "Raft serviced at Gannet Yard\nCertificate LR-31907-B")
    put("vessels/skarv/papers/radio-licence.txt", "Ship station licence RS-6610")
    messages = [
        ("Mungo Tarn", "complaint", "The ramp scraped my van."),
        ("Odile Prewitt", "booking", "Room for a horsebox on Friday?"),
        ("Hesper Lunn", "thanks", "Lovely crew, thank you."),
        ("Caspar Ide", "complaint", "The last boat left early."),
        ("Wynne Ottery", "complaint", "No heating in the saloon."),
        ("Barnaby Skeat", "booking", "School party of thirty in June."),
    ]
    for number, (sender, topic, text) in enumerate(messages, 41):
        put(f"inbox/m{number}.txt", f"From: {sender}\nTopic: {topic}\n\n{text}")
    folders("complaints")
    gate = [
        f"2026-03-{1 + n // 40:02} {6 + n % 40 // 3:02}:{n % 40 % 3 * 20:02} "
        f"ticket T{draw(f'ticket{n}', range(10000, 99999))} {draw(f'gate{n}', ['accepted'] * 9 + ['expired'])}"
        for n in range(760)
    ]
    gate[517] = gate[517][:17] + "ticket T64083 forged"
    put("logs/gate.log", gate)


def people_and_freight() -> None:
    put_csv("crew/phones.csv", "name,role,mobile", [member[:3] for member in CREW])
    for name, _, _, until in CREW:
        put(f"crew/medicals/{name.split()[1].lower()}.txt", f"Seafarer's medical\nHolder: {name}\nValid until: {until}")
    roster = [
        (f"2026-04-{day}", vessel, CREW[(day + n) % 3][0]) for day in range(13, 18) for n, vessel in enumerate(VESSELS)
    ]
    put_csv("crew/roster.csv", "date,vessel,skipper", roster)
    put_csv(
        "freight/manifest.csv",
        "consignee,goods,units",
        [
            ("Varra Hotel", "keg", 7),
            ("Ness Croft", "hay bale", 24),
            ("Varra Hotel", "gas bottle", 5),
            ("School", "pallet", 1),
            ("Ness Croft", "gas bottle", 2),
            ("Varra Hotel", "pallet", 3),
            ("Surgery", "parcel", 9),
        ],
    )
    tariff = [("keg", 11), ("hay bale", 4), ("gas bottle", 8), ("pallet", 37), ("parcel", 3)]
    put_csv("freight/tariff.csv", "goods,price_per_unit", tariff)
    put_memory(
        [
            ("Anselm Roake", "engineer", ["Pager 555-2913", "Lives above the boat shed"]),
            ("Bettany Quill", "engineer", ["Pager 555-2647"]),
            ("Gannet Yard", "supplier", ["Slipway takes boats up to 30 m"]),
            ("Halvmek", "supplier", ["Engine support desk is in Mumbai, time zone Asia/Kolkata"]),
        ]
    )


def database() -> None:
    holders = ["Mungo Tarn", "Elspeth Varley", "Corin Dace", "Maud Ferriby", "Ivo Stannard", "Thirza Coll", "Ewan Pask"]
    put_table(
        "harbour.db",
        "season_passes",
        "holder TEXT, pass_no TEXT, rides_left INTEGER",
        [(name, f"SP{310 + n * 17}", left) for n, (name, left) in enumerate(zip(holders, [22, 3, 47, 16, 0, 31, 8]))],
    )
    sailings = [
        (f"2026-{1 + n // 30:02}-{1 + n % 30 * 9 // 10:02}", draw(f"boat{n}", VESSELS), draw(f"pax{n}", range(4, 35)))
        for n in range(90)
    ]
    put_table("harbour.db", "sailings", "day TEXT, vessel TEXT, passengers INTEGER", sailings)
    put_table(
        "harbour.db",
        "lost_property",
        "item TEXT, vessel TEXT, locker TEXT, status TEXT",
        [
            ("green umbrella", "Skarv", "L14", "waiting"),
            ("accordion", "Lomvi", "L27", "waiting"),
            ("reading glasses", "Lomvi", "L03", "returned"),
            ("toy rabbit", "Tystie", "L19", "waiting"),
            ("black umbrella", "Lomvi", "L08", "waiting"),
        ],
    )


def workbooks() -> None:
    fares: list[Row] = [("Ticket", "Single", "Return")]
    put_workbook(
        "books/fares.xlsx",
        {
            "Summer": [*fares, ("Adult", 9, 16), ("Child", 5, 8), ("Car", 34, 61), ("Campervan", 52, 97)],
            "Winter": [*fares, ("Adult", 7, 12), ("Child", 4, 6), ("Car", 28, 49), ("Campervan", 44, 83)],
        },
    )
    put_workbook(
        "books/spares.xlsx",
        {
            "Stock": [
                ("Part", "In stock", "Minimum", "Supplier"),
                ("Impeller", 2, 4, "Dorrin Marine"),
                ("Oil filter", 15, 6, "Dorrin Marine"),
                ("Zinc anode", 3, 10, "Gannet Yard"),
                ("Drive belt", 5, 5, "Halvmek"),
                ("Wiper blade", 9, 2, "Gannet Yard"),
                ("Ramp hose", 0, 1, "Pellow Hydraulics"),
            ],
            "Suppliers": [
                ("Supplier", "Our account"),
                ("Dorrin Marine", "DM-2204"),
                ("Gannet Yard", "GY-0871"),
                ("Halvmek", "HV-9135"),
                ("Pellow Hydraulics", "PH-4762"),
            ],
        },
    )
    fuel: list[Row] = [(week, VESSELS[week % 3], draw(f"fuel{week}", range(90, 210))) for week in range(1, 15)]
    put_workbook("books/fuel.xlsx", {"Fills": [("Week", "Vessel", "Litres"), *fuel]})
    purposes = ["seal watching", "wedding", "angling", "survey", "school outing", "diving"]
    charters: list[Row] = [
        (f"CH{2000 + n}", draw(f"c{n}", VESSELS), draw(f"why{n}", purposes), draw(f"fee{n}", range(200, 900, 10)))
        for n in range(420)
    ]
    charters[351] = ("CH2351", "Tystie", "piano delivery", 565)
    put_workbook("books/charters.xlsx", {"Charters": [("Ref", "Vessel", "Purpose", "Fee"), *charters]})


def timetable() -> None:
    repo = Repo("timetable", "Sunniva Garth")
    files = {"weekdays.txt": "07:10\n12:40\n17:55", "sunday.txt": "10:20\n16:20", "holidays.txt": "No boats on 1 Jan"}
    repo.commit("2026-01-05", "Sunniva Garth", "Start the timetable", files)
    repo.git("branch", "old-pier")
    repo.commit("2026-01-21", "Piers Oddy", "Add the school boat", {"school.txt": "08:05\n15:35"})
    repo.commit("2026-02-09", "Linnet Asker", "Drop the late Sunday boat", {"sunday.txt": "10:20"})
    repo.commit("2026-03-02", "Piers Oddy", "Add the freight run", {"freight.txt": "Tuesdays 05:50"})
    put("timetable/weekdays.txt", "07:10\n12:40\n17:55\n21:25")
    put("timetable/holidays.txt", "No boats on 1 Jan\nEaster: ask the council")


if __name__ == "__main__":
    office()
    people_and_freight()
    database()
    workbooks()
    timetable()
    here = str(Path.cwd())
    put_servers(
        sys.argv[1], "timetable", "harbour.db", "excel", "excel/bin/excel-mcp-server", "stdio", "--allow-dir", here
    )
