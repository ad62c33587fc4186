"""A touring circus, all made up. Run by setup.sh in an empty folder, with the cache as argument."""

import sys
from pathlib import Path

from worldkit import Repo, draw, folders, put, put_csv, put_json, put_memory, put_servers, put_table

TODO = ".apps/todo/todo.txt"
STOPS = [  # town, opening day, km from the previous stop, pitch fee, ground, site contact
    ("Ambermoor", "2026-05-08", 0, 420, "grass", "Gideon Plack"),
    ("Dunwarrow", "2026-05-22", 137, 365, "gravel", "Rosalind Ewe"),
    ("Felsby", "2026-06-05", 84, 510, "grass", "Matthias Orrel"),
    ("Kirkhallam", "2026-06-19", 212, 295, "tarmac", "Zelda Fanshaw"),
    ("Tolvercross", "2026-07-03", 159, 480, "grass", "Benedek Sallow"),
]


def road() -> None:
    put_csv("tour/route.csv", "town,opens,km_from_previous", [stop[:3] for stop in STOPS])
    for n, (town, _, _, fee, ground, contact) in enumerate(STOPS):
        put(
            f"tour/pitches/{town.lower()}.txt",
            f"{town} showground\nGround: {ground}\nFee: {fee}\nContact: {contact}, 555-4{113 + n * 171}",
        )
    put("tour/convoy.txt", "Leave in this order: pole truck, seating, box office, caravans\nCB channel: 27")
    put("tent/makers/archive/bigtop-fire-certificate.txt", "Flame test passed\nCertificate FT-90352-C")
    put("tent/makers/archive/sidewall-invoice.txt", "Twelve sidewall panels, order 5518")
    put("tent/generator.txt", "Generator hour meter\nNow: 742\nLast oil change at: 480")
    put("tent/tank.txt", "Diesel tank\nLevel: 58 percent")
    put(
        "show/running-order.txt",
        "Charivari\nJuggling\nTightwire\nINTERVAL\nClown boxing\nTrapeze\nFinale",
    )
    put(
        "show/acts.csv",
        "act,artist,minutes\nCharivari,company,6\nJuggling,Pim Zandvoort,11\nTightwire,Oriel Fask,14\n"
        "Clown boxing,Bruno Lapwing,9\nTrapeze,Calla Mirande,17\nFinale,company,5\nHoops,Suvi Arden,8",
    )
    put_json("show/lights.json", {"house": {"level": 80}, "trapeze": {"level": 80, "colour": "amber"}, "haze": True})
    put("boxoffice/till.conf", "currency=EUR\nadult_price=21\nchild_price=12\ngroup_minimum=12\nreceipt=short")
    for artist, signed in [
        ("zandvoort", "yes"),
        ("fask", "no"),
        ("lapwing", "yes"),
        ("mirande", "yes"),
        ("arden", "no"),
    ]:
        put(f"contracts/{artist}.txt", f"Season contract 2026\nArtist: {artist.title()}\nSigned: {signed}")
    folders("contracts/filed")
    put(
        "press/felsby-courier.txt",
        'Felsby Courier, review by Honor Tibbs\n\nThe queue was long and the field was muddy.\n"A small tent with a '
        'vast heart," said my neighbour, and she was right.\nThe popcorn was stale.',
    )
    wind = [
        f"05-{8 + n // 96:02} {n % 96 // 4:02}:{n % 4 * 15:02} kingpole {draw(f'w{n}', range(5, 39))} km/h ok"
        for n in range(960)
    ]
    wind[683] = wind[683][:12] + "kingpole 87 km/h ALARM"
    put("tent/wind.log", wind)
    put_memory(
        [
            ("Calla Mirande", "artist", ["Allergic to latex", "Her agent is Dov Perrault"]),
            ("Dov Perrault", "agent", ["Office line 555-4950"]),
            ("Oriel Fask", "artist", ["Caravan needs a 16 amp hookup"]),
            ("Suvi Arden", "artist", ["Joins from Nairobi in June"]),
        ]
    )


def database() -> None:
    shows = [
        (town, "matinee" if n % 2 else "evening", draw(f"{town}{n}", range(60, 240)))
        for town, *_ in STOPS[:3]
        for n in range(8)
    ]
    put_table("troupe.db", "performances", "town TEXT, slot TEXT, tickets_sold INTEGER", shows)
    put_table(
        "troupe.db",
        "vehicles",
        "name TEXT, plate TEXT, driver TEXT, height_cm INTEGER",
        [
            ("pole truck", "VX-418-R", "Ansgar Moll", 395),
            ("seating trailer", "KD-773-M", "Bruno Lapwing", 360),
            ("box office", "HN-205-T", "Tova Reddle", 290),
            ("kitchen wagon", "PL-936-A", "Pim Zandvoort", 315),
        ],
    )
    put_table(
        "troupe.db",
        "costumes",
        "item TEXT, wearer TEXT, trunk TEXT, state TEXT",
        [
            ("red tailcoat", "Ansgar Moll", "TR-16", "fine"),
            ("silver leotard", "Calla Mirande", "TR-42", "torn"),
            ("check trousers", "Bruno Lapwing", "TR-16", "fine"),
            ("feather cape", "Oriel Fask", "TR-73", "torn"),
            ("sequin waistcoat", "Pim Zandvoort", "TR-42", "fine"),
        ],
    )
    towns = [stop[0] for stop in STOPS]
    remarks = ["loved the clowns", "seats were hard", "great value", "too loud", "will come again", "hard to park"]
    cards = [(f"FB{5000 + n}", draw(f"t{n}", towns[:3]), draw(f"r{n}", remarks)) for n in range(480)]
    cards[366] = ("FB5366", "Dunwarrow", "my grandmother's locket slid under the benches, please look for it")
    put_table("troupe.db", "feedback_cards", "card TEXT, town TEXT, comment TEXT", cards)


def todo_list() -> None:
    put(
        TODO,
        [
            "(A) Replace the trapeze catch rope +rigging @tent",
            "(B) Ring Zelda Fanshaw about the water supply +tour @phone",
            "Paste posters in Felsby +publicity @town",
            "Paste posters in Kirkhallam +publicity @town",
            "Paste posters in Tolvercross +publicity @town",
            "(C) Grease the winch +rigging @tent",
            "Book a brake test for KD-773-M +fleet @phone",
            "Buy rosin cost:26 +supplies @town",
            "Buy gaffer tape cost:48 +supplies @town",
            "Buy sawdust cost:135 +supplies @town",
            "Buy face paint cost:39 +supplies @online",
            "Collect the mended banner, docket WQ-6184 +publicity @town",
            "Chase the piano tuner +band @phone",
            "Repaint the ring fence +tent @yard",
            "Mend the silver leotard +wardrobe @yard",
        ],
    )


def programme() -> None:
    repo = Repo("programme", "Tova Reddle")
    files = {"cover.txt": "Circus Halcyon Vane", "cast.txt": "Pim Zandvoort\nOriel Fask\nCalla Mirande"}
    repo.commit("2026-03-11", "Tova Reddle", "Cover and cast", files)
    repo.commit("2026-03-24", "Emeric Daw", "List the sponsors", {"sponsors.txt": "Nettlefold Dairy"})
    repo.commit("2026-04-02", "Lorna Kestle", "Page on our history", {"history.txt": "On the road since 1961."})
    repo.git("branch", "large-print")
    put("programme/sponsors.txt", "Nettlefold Dairy\nWhimbrel Tyres")
    put("programme/scribbles.txt", "ideas for next year, not for print")


if __name__ == "__main__":
    road()
    database()
    todo_list()
    programme()
    put_servers(sys.argv[1], "programme", "troupe.db", "todo", "todo-txt/bin/todo-txt-mcp", str(Path.cwd() / TODO))
