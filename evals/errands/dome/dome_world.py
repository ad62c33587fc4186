"""A small planetarium, all made up. Run by setup.sh in an empty folder, with the cache as argument."""

import sys

from worldkit import Repo, draw, folders, put, put_csv, put_json, put_memory, put_servers, put_table, run_with

BUILD = """
import json, sys, pptx
for path, slides in json.load(sys.stdin).items():
    deck = pptx.Presentation()
    for title, *points in slides:
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text = title
        slide.placeholders[1].text = "\\n".join(points)
    deck.save(path)
"""


def building() -> None:
    put("booth/startup.txt", "Chiller first, then the star ball\nWait for the green lamp\nDesk login: vega-3817")
    put("booth/cues.txt", "Cue 1 sunset\nCue 2 first stars\nCue 3 thunderclap\nCue 4 milky way\nCue 5 sunrise")
    put_json("booth/sky.json", {"site": {"latitude": 52, "longitude": 4}, "labels": True, "meteors_per_minute": 3})
    put("booth/faults/2026-01-14.txt", "Seat 31 will not recline\nTicket SV-5102\nStatus: closed")
    put("booth/faults/2026-02-02.txt", "Mars projector flickers\nTicket SV-5388\nStatus: open")
    put("booth/faults/2026-02-25.txt", "Hum in the left speaker\nTicket SV-5461\nStatus: closed")
    put("roof/forecast.txt", "Cloud at 21:00\nThursday: 85 percent\nFriday: 15 percent\nSaturday: 70 percent")
    put_csv(
        "office/rota.csv",
        "day,presenter",
        [("Tuesday", "Anouk Verrill"), ("Wednesday", "Caspian Mott"), ("Thursday", "Ilse Dravik")],
    )
    put_csv(
        "office/signups.csv",
        "name,places",
        [("Bram Tolley", 2), ("Yara Quist", 4), ("Nils Ombry", 1), ("Petra Lund", 3), ("Osei Marl", 2)],
    )
    put("office/paid.txt", "Paid for the telescope evening:\nOsei Marl\nBram Tolley\nPetra Lund\nNils Ombry")
    put_csv(
        "shop/sold.csv",
        "item,sold,price",
        [("star wheel", 14, 6), ("glow stickers", 31, 2), ("moon globe", 3, 45), ("red torch", 8, 9)],
    )
    for name, language in [("comets", "English"), ("nebel", "German"), ("tides", "English"), ("ringe", "German")]:
        put(f"narration/{name}.txt", f"Language: {language}\nRead slowly, with the house lights down.")
    folders("narration/en", "narration/de")
    doors = [f"entry {n + 1:04} badge B{draw(f'b{n}', range(100, 140))} front door opened" for n in range(940)]
    doors[577] = "entry 0578 badge B264 roof hatch opened"
    put("office/doors.log", doors)
    put_memory(
        [
            ("Ilse Dravik", "presenter", ["Can sign for deaf visitors", "Extension 418"]),
            ("Caspian Mott", "presenter", ["Extension 462"]),
            ("Anouk Verrill", "presenter", ["Extension 437"]),
            ("Star ball", "projector", ["Serviced by Lumenhaus Optik"]),
            ("Lumenhaus Optik", "firm", ["Our customer number is LO-77215"]),
            ("Rufus Kell", "former volunteer", ["Lives at 8 Sextant Row", "Mobile 555-8129"]),
        ]
    )


def database() -> None:
    put_table(
        "dome.db",
        "school_visits",
        "school TEXT, day TEXT, pupils INTEGER, show TEXT",
        [
            ("Harkaway Primary", "Tuesday", 46, "Moon Walk"),
            ("Quillon Academy", "Wednesday", 58, "Giant Planets"),
            ("Elderbrook School", "Thursday", 37, "Moon Walk"),
            ("Tarn Hill Juniors", "Tuesday", 29, "Moon Walk"),
        ],
    )
    put_table(
        "dome.db",
        "telescopes",
        "tag TEXT, aperture_mm INTEGER, borrower TEXT",
        [("TS-11", 114, None), ("TS-12", 203, "Yara Quist"), ("TS-13", 152, None), ("TS-14", 254, "Nils Ombry")],
    )
    put_table(
        "dome.db",
        "specimens",
        "name TEXT, grams INTEGER, cabinet TEXT",
        [("Varnholt iron", 640, "CB-17"), ("Ossery stone", 212, "CB-29"), ("Dunmarra glass", 35, "CB-43")],
    )


def decks(cache: str) -> None:
    topics = ["Orbits", "Eclipses", "Craters", "Comets", "Seasons", "Galaxies"]
    quiz = [[f"Question {n + 1}", f"Topic: {draw(f'q{n}', topics)}", "One point, no conferring"] for n in range(36)]
    quiz[26] = ["Question 27", "Topic: our own building", "What was the first caretaker's cat called? Answer: Zenobia"]
    slides = {
        "slides/lobby.pptx": [
            ["Welcome to Corrow Hill Planetarium", "Doors open at ten"],
            ["Tickets", "Adults 9", "Children 5", "Family 24"],
            ["Cafe", "Show the code ORBIT-52 for a free refill"],
        ],
        "slides/rocks.pptx": [
            ["Rocks from space", "A talk for all ages"],
            ["Pass it round", "Hand out the Ossery stone now"],
            ["Questions", "Ask us anything"],
        ],
        "slides/funders.pptx": [
            ["Our year", "Report to the trustees"],
            ["Gifts in spring", "Thorne Trust 240", "Rotherby Bakers 85"],
            ["Gifts in autumn", "Aldous Finn 130", "Quayside Lodge 315"],
            ["Still wanted", "New carpet 900"],
        ],
        "slides/evening.pptx": [
            ["Telescope evening", "Host: Caspian Mott"],
            ["What to bring", "Warm coat", "Red torch"],
        ],
        "slides/quiz.pptx": quiz,
    }
    folders("slides")
    run_with(cache, "powerpoint", BUILD, slides)


def sky_guide() -> None:
    repo = Repo("skyguide", "Anouk Verrill")
    repo.commit("2026-01-08", "Anouk Verrill", "Winter sky", {"winter.txt": "Find Orion first"})
    repo.git("branch", "braille-edition")
    repo.commit("2026-01-29", "Leopold Ashgrove", "More to look for", {"showers.txt": "Meteors: lie back and wait"})
    repo.commit("2026-02-16", "Ilse Dravik", "Spring sky", {"spring.txt": "Follow the arc to Arcturus"})
    put("skyguide/summer.txt", "Look for the Summer Triangle")


if __name__ == "__main__":
    building()
    database()
    decks(sys.argv[1])
    sky_guide()
    put_servers(sys.argv[1], "skyguide", "dome.db", "powerpoint", "powerpoint/bin/ppt_mcp_server")
