"""A bell foundry, all made up. Run by setup.sh in an empty folder, with the cache as argument."""

import sys
from pathlib import Path

from worldkit import Repo, draw, folders, put, put_csv, put_json, put_memory, put_servers, put_table

BOARD = ".apps/board"
JOBS = [  # job, parish, bell, kg, churchwarden
    ("J41", "Hexcombe", "Old Maud", 312, "Petronella Gask"),
    ("J42", "Ullerby", "Little Tam", 148, "Cuthbert Nayle"),
    ("J43", "Marrowgate", "Great Anselm", 486, "Isolde Trench"),
    ("J44", "Pellwick", "Sweet Agnes", 205, "Hamo Brisk"),
]


def works() -> None:
    for job, parish, bell, kg, warden in JOBS:
        put(f"jobs/{job}.txt", f"Job {job}\nParish: {parish}\nBell: {bell}\nWeight: {kg} kg\nWarden: {warden}")
    put("mail/2026-02-03-haulier.txt", "From: Stroud & Ibbet Haulage\nYou are booked. Reference HB-20417.")
    put("mail/2026-02-09-ullerby.txt", "From: Cuthbert Nayle\nMay the choir come to the casting?")
    put("mail/2026-02-17-haulier.txt", "From: Stroud & Ibbet Haulage\nA bigger lorry is needed. Rebooked as HB-20963.")
    put(
        "mail/2026-02-20-marrowgate.txt",
        "From: Isolde Trench\nThe jumble sale went well, thank you for asking.\nPlease deliver to the tower and not to "
        "my house:\nSt Osyth's Tower\n19 Tanpit Lane\nMarrowgate MG4 7QD\nMy spaniel is on the mend.",
    )
    put("safety/gantry-2025.txt", "Gantry crane inspection\nSafe working load: 950 kg")
    put("safety/gantry-recheck.txt", "Gantry crane, after the beam was found worn\nSafe working load: 720 kg")
    put_csv("tuning/targets.csv", "partial,hz", [("hum", 220), ("prime", 440), ("tierce", 523), ("nominal", 880)])
    put_csv("tuning/measured.csv", "partial,hz", [("nominal", 886), ("hum", 224), ("tierce", 540), ("prime", 438)])
    put_json(
        "tuning/lathe.json",
        {"roughing": {"rpm": 18, "coolant": False}, "finishing": {"rpm": 30, "coolant": False}, "guard": "closed"},
    )
    put("lab/assay.txt", "Assay of February melts\nM-117 pass\nM-118 pass\nM-119 FAIL, too much lead\nM-120 pass")
    put("lab/crack-test.txt", "Dye test for cracks\nJ42: hairline at the lip, test again\nJ41: clear")
    put_csv(
        "office/visitors.csv",
        "name,badge",
        [("Cuthbert Nayle", "V-208"), ("Linnet Quarrie", "V-233"), ("Hamo Brisk", "V-274"), ("Edda Vole", "V-281")],
    )
    put_csv(
        "office/overtime.csv",
        "week,name,hours",
        [
            (6, "Odo", 7),
            (6, "Marguerite", 9),
            (7, "Wystan", 4),
            (7, "Marguerite", 12),
            (8, "Odo", 11),
            (8, "Marguerite", 5),
            (9, "Wystan", 6),
            (9, "Marguerite", 8),
        ],
    )
    put("office/pour-day.txt", "Light the furnace\nSkim the dross\nTap into the ladle\nPour\nCover the pit")
    for n, (job, *_) in enumerate(JOBS[:3]):
        put(f"scans/scan00{n + 7}.txt", f"Chalk drawing of the bell profile\nJob: {job}\nScale: full size")
    folders("labels")
    log = [f"cycle {n + 1:04} burner B{n % 3 + 1} gas {draw(f'g{n}', range(40, 70))} mbar steady" for n in range(900)]
    log[611] = "cycle 0612 burner B3 flame lost, code FL-382, relit by Wystan"
    put("furnace/burners.log", log)
    put_memory(
        [
            ("Scrap yard", "place", ["Gate code K-4471", "Closed on Wednesdays"]),
            ("Wystan Leek", "tuner", ["Works mornings only"]),
            ("Marguerite Oxley", "moulder", ["Holds the first aid certificate"]),
            ("Odo Farthing", "bell hanger", ["Does not drive"]),
        ]
    )


def database() -> None:
    put_table(
        "foundry.db",
        "suppliers",
        "name TEXT, phone TEXT",
        [("Corvane Metals", "555-7310"), ("Ashlock Smelting", "555-7642"), ("Tregilly Tin", "555-7085")],
    )
    put_table(
        "foundry.db",
        "melts",
        "code TEXT, tin_supplier TEXT, charged_kg INTEGER, poured_kg INTEGER",
        [
            ("M-117", "Tregilly Tin", 360, 331),
            ("M-118", "Corvane Metals", 180, 163),
            ("M-119", "Ashlock Smelting", 540, 502),
            ("M-120", "Tregilly Tin", 240, 217),
        ],
    )
    put_table(
        "foundry.db",
        "crucibles",
        "mark TEXT, supplier_id INTEGER, firings INTEGER, state TEXT",
        [("CR-5", 1, 44, "in use"), ("CR-6", 3, 61, "in use"), ("CR-7", 2, 12, "in use"), ("CR-8", 1, 0, "spare")],
    )
    mottoes = ["Peace and good neighbourhood", "I call the living", "Ring in the true", "Praise at morning"]
    towers = ["Aldreth", "Bexwold", "Cawdry", "Dimmock", "Eastrop", "Fennay"]
    bells = [(f"S{2000 + n}", draw(f"t{n}", towers), draw(f"m{n}", mottoes)) for n in range(500)]
    bells[387] = ("S2387", "Nether Quill", "When the otter swims the street, ring me loud and ring me fleet")
    put_table("foundry.db", "old_bells", "serial TEXT, tower TEXT, motto TEXT", bells)


def board() -> None:
    columns = {
        "BACKLOG": [
            "Reline the small furnace - about 26 hours",
            "Rebuild the sand mixer - about 17 hours",
            "Catalogue the letter stamps - about 38 hours",
            "Try a line of garden chimes - about 12 hours",
        ],
        "TODO": [
            "Sweep the core for J44 - use strickle SK-735",
            "Order horsehair for the loam - two sacks",
            "Repaint the load sign on the crane - figure is in safety/gantry-recheck.txt",
        ],
        "DOING": ["Tune J41 - Wystan", "Fettle J42 - Marguerite", "Fit the headstock on J43 - Odo"],
        "REVIEW": [
            "Polish the treble handbells - Wystan",
            "Quote for the Wrayholt carillon - Marguerite",
            "Polish the tenor handbells - Wystan",
            "New straps for the bass handbells - Odo",
        ],
        "DONE": ["Dig out the casting pit - Odo"],
    }
    lines = ["# Foundry board"]
    for column, cards in columns.items():
        lines += ["", f"## {column}", "", *(f"*   [{'x' if column == 'DONE' else ' '}] {card}" for card in cards)]
    put(f"{BOARD}/_kanban.md", lines)


def inscriptions() -> None:
    repo = Repo("inscriptions", "Sabeth Crake")
    repo.commit("2026-01-12", "Sabeth Crake", "Hexcombe wording", {"hexcombe.txt": "OLD MAUD\nFIRST CAST 1783"})
    repo.commit(
        "2026-01-26", "Odo Farthing", "Correct the Hexcombe year", {"hexcombe.txt": "OLD MAUD\nFIRST CAST 1738"}
    )
    repo.commit("2026-02-05", "Sabeth Crake", "Ullerby wording", {"ullerby.txt": "LITTLE TAM\nTHE CHILDREN GAVE ME"})
    repo.git("branch", "marrowgate")


if __name__ == "__main__":
    works()
    database()
    board()
    inscriptions()
    settings = {"KANBANGER_WORKSPACE": str(Path.cwd() / BOARD)}
    put_servers(sys.argv[1], "inscriptions", "foundry.db", "kanban", "kanban/bin/kanbanger-mcp", env=settings)
