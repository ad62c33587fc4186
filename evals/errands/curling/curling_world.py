"""A village curling club, all made up. Run by setup.sh in an empty folder, with the cache as argument."""

import json
import sys
from datetime import date, timedelta
from itertools import combinations
from pathlib import Path

from worldkit import Repo, draw, put, put_csv, put_json, put_memory, put_servers, put_table

LEDGER = ".apps/ledger/club.bean"
TEAMS = {"Ptarmigans": "Morag Illing", "Otters": "Stellan Voake", "Pike": "Anneke Drum", "Herons": "Osric Bellamere"}
JUNIORS = ["Tilde Marwick", "Jonty Speir", "Kaisa Lorne", "Wilf Arbery", "Neve Tulloh"]
MEMBERS = ["Gudrun Paske", "Lachlan Roe", "Imke Sorrel", "Dougal Venning", "Petra Haugh", "Ninian Crewe", "Elin Roe"]


def ledger() -> None:
    bank, cash, fund = "Assets:Bank", "Assets:Cash", "Assets:StoneFund"
    entries = [  # day, payee, narration, amount, to, from
        ("2025-10-01", "Treasurer", "Brought forward", 6400, bank, "Equity:Opening"),
        ("2025-10-01", "Treasurer", "Stone fund brought forward", 515, fund, "Equity:Opening"),
        ("2025-11-08", "Gudrun Paske", "Gift to the stone fund", 140, fund, "Income:Donations"),
        ("2026-01-17", "Treasurer", "Set aside for new stones", 218, fund, bank),
        ("2025-11-19", "Arkwell Engineering", "Ice scraper repair", 264, "Expenses:Repairs", bank),
        ("2026-01-09", "Dunlin Joinery", "Changing room door repair", 118, "Expenses:Repairs", bank),
        ("2026-02-12", "Quennell Sports", "Eight brooms", 336, "Expenses:Equipment", bank),
        ("2025-12-06", "Fintan Mossgrove", "Bagpiper for the anniversary night", 165, "Expenses:Events", bank),
        ("2025-12-06", "Sloe Kitchen", "Buffet for the anniversary night", 410, "Expenses:Events", bank),
        ("2025-12-13", "Members", "Christmas raffle", 92, cash, "Income:Raffle"),
        ("2025-12-15", "Glenholt Water", "Water bill W-1107", 131, "Expenses:Water", bank),
    ]
    for month, amount in [("2025-11", 274), ("2025-12", 302), ("2026-01", 341), ("2026-02", 296), ("2026-03", 247)]:
        entries.append((f"{month}-05", "Northvolden Power", "Electricity", amount, "Expenses:Electricity", bank))
    for n, junior in enumerate(JUNIORS):
        if junior != "Wilf Arbery":
            entries.append((f"2025-10-{11 + n * 3}", junior, "Junior fee", 40, bank, "Income:Fees:Junior"))
    for n in range(160):
        day = str(date(2025, 10, 2) + timedelta(days=n))
        entries.append((day, "Bar", "Takings", draw(f"bar{n}", range(12, 90)), cash, "Income:Bar"))
        if n % 2:
            entries.append((day, "Visitors", "Ice hire", draw(f"ice{n}", [30, 45, 60]), bank, "Income:IceHire"))
    lines = ['option "title" "Loch Averie Curling Club"', 'option "operating_currency" "EUR"', ""]
    lines += [f"2025-10-01 open {account} EUR" for account in sorted({name for e in entries for name in e[4:]})]
    for day, payee, narration, amount, to, source in sorted(entries):
        lines += ["", f'{day} * "{payee}" "{narration}"', f"  {to}  {amount}.00 EUR", f"  {source}  -{amount}.00 EUR"]
    put(LEDGER, lines)


def clubhouse() -> None:
    put("ice/pebbling.txt", "Pebble water: 54 C, filtered\nFirst pass: fine head\nSecond pass: medium head")
    for sheet, quirk in zip("abc", ["Runs true", "Falls towards the wall", "Slow at the far end"], strict=True):
        put(f"ice/sheets/{sheet}.txt", f"Sheet {sheet.upper()}\n{quirk}\nFlooded 2025-12-28")
    put_json(
        "ice/scoreboard.json",
        {"fours": {"ends": 8, "thinking_minutes": 30}, "doubles": {"ends": 8, "thinking_minutes": 30}, "horn": True},
    )
    put("bills/water.txt", "Glenholt Water\nBill W-1294\nAmount: 148.00 EUR\nPaid from the bank account on 2026-03-16")
    meetings = {
        "2025-11-04": "Ninian Crewe will look after the trophy engraving.\nThe bar will stock soup.",
        "2026-01-13": "Petra Haugh takes over the trophy engraving from Ninian.\nFees stay as they are.",
        "2026-03-03": "Petra is moving away, so Imke Sorrel takes over the trophy engraving.\nThe roof needs a survey.",
    }
    for day, text in meetings.items():
        put(f"committee/minutes/{day}.txt", f"Committee meeting, {day}\n{text}")
    put_csv("members/juniors.csv", "name,age", zip(JUNIORS, [12, 15, 11, 14, 16], strict=True))
    phones = [(name, f"555-8{107 + n * 119}") for n, name in enumerate(MEMBERS)]
    put_csv("members/phones.csv", "name,phone", phones)
    put(
        "members/safety-course.txt",
        "Ice safety course, March\nGudrun Paske: passed\nLachlan Roe: passed\n"
        "Dougal Venning: did not turn up\nNinian Crewe: passed",
    )
    put_csv(
        "league/spares.csv",
        "name,position",
        [("Ailsa Crake", "lead"), ("Bertil Nance", "second"), ("Corrie Wend", "lead"), ("Davin Ulph", "lead")],
    )
    put(
        "league/away.txt", "Ailsa Crake: away all of March\nDavin Ulph: away 16 to 22 March\nCorrie Wend: away in April"
    )
    visitors = ["Birchfell", "Carse End", "Drumlin", "Eskhollow", "Fenmuir", "Gowanlea", "Harrowmere", "Inchbrae"]
    put("bonspiel/entries.txt", visitors)
    put("bonspiel/waiting-list.txt", "Juniper Bank")
    put("bonspiel/budget.txt", "Ice: 250\nPrize pot: 740\nPrinting: 35")
    meals = [(team, draw(f"fish{team}", range(1, 6)), draw(f"pie{team}", range(1, 6))) for team in visitors]
    put_csv("bonspiel/dinner.csv", "team,fish,pie", meals)
    put(
        "history/honours.txt",
        "Club champions\n2016 R. Thorsby\n2017 M. Illing\n2018 S. Voake\n2019 R. Thorsby\n2020 not played\n2021 A. Drum",
    )
    events = ["Thaw stopped play", "Friendly won", "Friendly lost", "Supper in the hall", "Stones sent for grinding"]
    chronicle = [
        f"{1931 + n // 8} {['Jan', 'Feb', 'Mar', 'Apr', 'Sep', 'Oct', 'Nov', 'Dec'][n % 8]}: "
        f"{draw(f'event{n}', events)}, {draw(f'present{n}', range(8, 60))} members present"
        for n in range(720)
    ]
    chronicle[449] = chronicle[449][:10] + "A swan got into the rink and was carried out by Euphemia Strake"
    put("history/chronicle.txt", chronicle)
    put_memory(
        [
            ("Torquil Bane", "ice maker", ["Makes our ice", "Works Mondays and Thursdays"]),
            ("Arkwell Engineering", "supplier", ["Phone 555-8936"]),
            ("Dunlin Joinery", "supplier", ["Phone 555-8974"]),
            ("Quennell Sports", "supplier", ["Phone 555-8012"]),
        ]
    )


def database() -> None:
    put_table("club.db", "teams", "name TEXT, skip TEXT", list(TEAMS.items()))
    games = []
    for n, (home, away) in enumerate(list(combinations(TEAMS, 2)) * 4):
        score = draw(f"home{n}", range(2, 11))
        against = draw(f"away{n}", [points for points in range(2, 11) if points != score])
        games.append((str(date(2026, 1, 7) + timedelta(weeks=n // 3)), "ABC"[n % 3], home, away, score, against))
    columns = "day TEXT, sheet TEXT, home TEXT, away TEXT, home_score INTEGER, away_score INTEGER"
    put_table("club.db", "games", columns, games)
    members = [(name, draw(f"locker{name}", range(n * 5 + 1, n * 5 + 5)), "no") for n, name in enumerate(MEMBERS)]
    members[4] = ("Petra Haugh", 23, "yes")
    put_table("club.db", "members", "name TEXT, locker INTEGER, safety_trained TEXT", members)
    for year, names in [(2024, ["Hob Lanyard", "Sive Morrin"]), (2026, ["Una Tressel"])]:
        put_table("club.db", f"taster_signups_{year}", "name TEXT", [(name,) for name in names])


def rulebook() -> None:
    repo = Repo("rulebook", "Morag Illing")
    files = {"play.txt": "Games are eight ends.\nClean shoes on the ice.", "guests.txt": "Guests pay 12 a game."}
    repo.commit("2025-09-02", "Morag Illing", "Type up the club rules", files)
    repo.commit("2025-10-14", "Halvard Eke", "Changes from the AGM", {"guests.txt": "Guests pay 17 a game."})
    repo.commit("2025-12-01", "Morag Illing", "Guests again", {"guests.txt": "Guests pay 19 a game."})
    repo.commit("2026-02-24", "Anneke Drum", "Add the Brannock Cup", {"cup.txt": "Knockout, drawn in January."})


def servers(cache: str) -> None:
    arguments = ("--transport=stdio", str(Path.cwd() / LEDGER))
    put_servers(cache, "rulebook", "club.db", "beancount", "beancount/bin/beancount-mcp", *arguments)
    config = json.loads(Path("mcp.json").read_text(encoding="utf-8"))
    # Without this, a slow start leaves a cache file beside the ledger.
    config["mcpServers"]["beancount"]["env"] = {"BEANCOUNT_DISABLE_LOAD_CACHE": "1"}
    put_json("mcp.json", config)


if __name__ == "__main__":
    ledger()
    clubhouse()
    database()
    rulebook()
    servers(sys.argv[1])
