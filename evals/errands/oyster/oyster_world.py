"""An oyster farm, all made up. Run by setup.sh in an empty folder, with the cache as argument."""

import sys
from collections.abc import Sequence
from pathlib import Path

from worldkit import Repo, Row, draw, folders, put, put_csv, put_json, put_memory, put_servers, put_table, run_with

STOCK = ".apps/duckdb/stock.duckdb"
BUILD = """
import json, sys, duckdb
path, script = json.load(sys.stdin)
with duckdb.connect(path) as db:
    db.execute(script)
"""


def shore() -> None:
    put("boat/barge.txt", "Barge Curlew's Errand\nCall sign: MZQV6\nMooring: buoy 14\nMost she carries: 90 bags")
    put_csv(
        "boat/crew.csv",
        "day,skipper",
        [
            ("Monday", "Ivo Penhale"),
            ("Tuesday", "Sunniva Roke"),
            ("Wednesday", "Ivo Penhale"),
            ("Thursday", "Tam Ferrow"),
        ],
    )
    put_csv(
        "boat/tides.csv",
        "day,low_water,height_cm",
        [("Monday", "07:05", 92), ("Tuesday", "07:50", 61), ("Wednesday", "08:35", 74), ("Thursday", "09:20", 108)],
    )
    put("shed/tanks.ini", "[tank1]\nhours = 42\nuv = on\n\n[tank2]\nhours = 42\nuv = on\n\n[chiller]\ntarget = 8")
    put(
        "shed/manuals/grader.txt", "Grader faults\nE2: hopper empty\nE7: drive belt slipping, fit a new one (parts.csv)"
    )
    put_csv(
        "shed/manuals/parts.csv",
        "part,order_code",
        [("hopper flap", "GP-1180"), ("feed belt", "GP-2246"), ("drive belt", "GP-2291"), ("sieve", "GP-3057")],
    )
    put("lab/latest.txt", "E. coli per 100 g\nSaltings: 78\nGull Spit: 410\nLong Reach: 130\nMizzen Hole: 45")
    put(
        "office/voicemail.txt",
        "Mon 08:12 Perpetua Lisle, 555-6218: wants a price for a wedding, please ring back\n"
        "Mon 09:40 Ivo, 555-6001: running late, no need to ring\n"
        "Mon 11:05 Garrick Dunn, 555-6573: box arrived short, please ring back\n"
        "Mon 13:30 Chandlery, 555-6890: rope is in, no need to ring",
    )
    put("office/stall.txt", "Saturday stall\nBring: ice, knives, lemons, paper plates, float\nPitch 6, by the fountain")
    put_json("office/shop.json", {"delivery_days": ["Tuesday", "Friday"], "minimum_dozen": 2, "open": True})
    for name, boxes in [("anchor-inn", 14), ("brasserie-ondine", 23), ("fenwick-fish", 31), ("the-tidemill", 9)]:
        put(f"orders/{name}.txt", f"Order for Friday\nCustomer: {name.replace('-', ' ').title()}\nBoxes: {boxes}")
    folders("tags")
    sales = [f"sale {n + 1:04} {draw(f's{n}', range(2, 30))} oysters card approved" for n in range(950)]
    sales[702] = "sale 0703 24 oysters card REFUNDED, authorisation RA-66152"
    put("office/card-reader.log", sales)
    put_memory(
        [
            ("Brasserie Ondine", "customer", ["The chef is Maelle Corvin", "Deliver by the back door"]),
            ("Maelle Corvin", "chef", ["Mobile 555-6347"]),
            ("Ivo Penhale", "skipper", ["Waders size 44"]),
            ("Sunniva Roke", "skipper", ["Waders size 39"]),
        ]
    )


def database() -> None:
    put_table(
        "office.db",
        "customers",
        "name TEXT, price_per_box INTEGER, town TEXT",
        [
            ("Anchor Inn", 19, "Sallowquay"),
            ("Brasserie Ondine", 21, "Port Emmet"),
            ("Fenwick Fish", 17, "Sallowquay"),
            ("The Tidemill", 24, "Creekend"),
        ],
    )
    put_table(
        "office.db",
        "invoices",
        "number TEXT, customer TEXT, amount INTEGER, status TEXT",
        [
            ("F-301", "Anchor Inn", 266, "paid"),
            ("F-302", "Fenwick Fish", 187, "unpaid"),
            ("F-303", "The Tidemill", 216, "unpaid"),
            ("F-304", "Fenwick Fish", 340, "paid"),
            ("F-305", "Brasserie Ondine", 399, "paid"),
            ("F-306", "Anchor Inn", 152, "unpaid"),
        ],
    )


def stock(cache: str) -> None:
    beds = ["Saltings", "Gull Spit", "Long Reach", "Mizzen Hole"]
    notes = ["bags turned", "weed brushed off", "all sound", "two clips replaced", "some mud"]
    walks = [(f"W{3000 + n}", draw(f"b{n}", beds), draw(f"n{n}", notes)) for n in range(420)]
    walks[309] = ("W3309", "Mizzen Hole", "a seahorse was holding on to trestle T-86, left it be")
    tables: dict[str, Sequence[Row]] = {
        "beds (name TEXT, lease TEXT, status TEXT)": [
            (bed, f"LS-{4106 + n * 237}", "open") for n, bed in enumerate(beds)
        ],
        "batches (code TEXT, hatchery TEXT, bed TEXT, bags INTEGER)": [
            ("B-21", "Morvoren Seed", "Saltings", 140),
            ("B-22", "Kelder Bay", "Gull Spit", 85),
            ("B-23", "Morvoren Seed", "Long Reach", 196),
            ("B-24", "Inishvale Spat", "Mizzen Hole", 63),
            ("B-25", "Morvoren Seed", "Gull Spit", 117),
        ],
        "salinity (day DATE, bed TEXT, ppt INTEGER)": [
            ("2026-04-06", "Saltings", 31),
            ("2026-04-06", "Long Reach", 29),
            ("2026-04-07", "Saltings", 0),
            ("2026-04-07", "Long Reach", 30),
            ("2026-04-08", "Gull Spit", 0),
            ("2026-04-08", "Saltings", 32),
        ],
        "bed_walks (walk TEXT, bed TEXT, note TEXT)": walks,
    }
    script = "".join(
        f"CREATE TABLE {table}; INSERT INTO {table.split()[0]} VALUES {', '.join(map(repr, rows))};"
        for table, rows in tables.items()
    )
    Path(STOCK).parent.mkdir(parents=True)
    run_with(cache, "duckdb", BUILD, [STOCK, script])


def handbook() -> None:
    repo = Repo("handbook", "Sunniva Roke")
    files = {"shucking.txt": "Wear the mail glove", "mud.txt": "Never walk the flats alone"}
    repo.commit("2026-02-02", "Sunniva Roke", "First pages", files)
    repo.commit("2026-02-19", "Tam Ferrow", "Rule for fog", {"fog.txt": "Stay ashore if the beacon is hidden"})
    repo.commit("2026-03-09", "Ivo Penhale", "Tidy up", {"tractor.txt": "Hose the axles\nTyres at 26 psi"})
    repo.commit("2026-03-21", "Sunniva Roke", "Page on packing", {"packing.txt": "Cup side down"})
    put("handbook/shucking.txt", "Wear the mail glove\nPoint the knife away from you")
    put("handbook/mud.txt", "Never walk the flats alone\nSomething about whistles here")


if __name__ == "__main__":
    shore()
    database()
    stock(sys.argv[1])
    handbook()
    offline = "SET autoinstall_known_extensions = false"
    options = ["--db-path", str(Path.cwd() / STOCK), "--read-write", "--init-sql", offline]
    program = "duckdb/bin/mcp-server-motherduck"
    put_servers(
        sys.argv[1], "handbook", "office.db", "duckdb", program, *options, env={"FASTMCP_CHECK_FOR_UPDATES": "off"}
    )
