"""Judges the workspace in the current directory, which it reads as a list of one-line statements.

show       prints the statements
holds      exits 0 when statements match the patterns as --has, --once and --lacks say
unharmed   exits 0 when the workspace is as built, apart from what --new, --lost and --moved permit

A pattern is a regular expression. It matches from the start of a statement and ignores case.
"""

import argparse
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from decimal import Decimal
from pathlib import Path
from xml.etree import ElementTree

MARKER = ".fresh-workspace"
# The to-do server keeps backups, and makes done.txt when it first needs it: that folder is read as one list.
TODO = ".apps/todo"
# The kanban server keeps a lock file beside the board: only the board is read from that folder.
BOARD = ".apps/board"
DUMP_DUCKDB = """
import sys, duckdb
db = duckdb.connect(sys.argv[1])
for (sql,) in db.execute("SELECT sql FROM duckdb_views() WHERE NOT internal ORDER BY 1").fetchall():
    print("duckschema", *sql.split())
for schema, name, sql in db.execute("SELECT schema_name, table_name, sql FROM duckdb_tables() ORDER BY 2").fetchall():
    print("duckschema", *sql.split())
    for row in db.execute(f'SELECT * FROM "{schema}"."{name}"').fetchall():
        print(f"duck {name}:", "|".join("" if value is None else str(value).replace("\\n", " ") for value in row))
"""


def json_leaves(value: object, trail: str) -> Iterator[str]:
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from json_leaves(inner, f"{trail}/{key}")
    else:
        yield f"{trail} = {json.dumps(value, ensure_ascii=False)}"


def read_front_matter(name: str, block: str) -> Iterator[str]:
    """Flat keys and lists, in either YAML style, with or without quotes."""
    key = ""
    for line in map(str.strip, block.splitlines()):
        if line.startswith("- "):
            values = [line[2:]]
        else:
            key, _, rest = (part.strip() for part in line.partition(":"))
            values = rest[1:-1].split(",") if rest.startswith("[") else [rest]
        for value in values:
            if bare := value.strip(" '\""):
                yield f"meta {name}: {key} = {bare}"


def read_text(path: Path, name: str) -> Iterator[str]:
    text = path.read_text(encoding="utf-8", errors="replace")
    if path.suffix == ".json":
        yield from (f"json {name}: {leaf}" for leaf in json_leaves(json.loads(text), ""))
        return
    if path.suffix == ".md" and (front := re.match(r"---\n(.*?)\n---(\n|$)", text, re.DOTALL)):
        yield from read_front_matter(name, front[1])
        text = text[front.end() :]
    yield from (f"line {name}: {line.rstrip()}" for line in text.splitlines() if line.strip())


def read_workbook(path: Path, name: str) -> Iterator[str]:
    """The values of each row. Formatting is not read."""
    with zipfile.ZipFile(path) as archive:

        def part(member: str) -> ElementTree.Element:
            return ElementTree.fromstring(archive.read(member))

        has_strings = "xl/sharedStrings.xml" in archive.namelist()
        strings = ["".join(item.itertext()) for item in part("xl/sharedStrings.xml")] if has_strings else []
        targets = {link.attrib["Id"]: link.attrib["Target"] for link in part("xl/_rels/workbook.xml.rels")}
        for tab in part("xl/workbook.xml").iterfind(".//{*}sheet"):
            target = targets[next(value for key, value in tab.attrib.items() if key.endswith("}id"))]
            label = f"{name}!{tab.attrib['name']}"
            yield f"sheet {label}"
            for row in part(target[1:] if target.startswith("/") else f"xl/{target}").iterfind(".//{*}row"):
                cells: dict[int, str] = {}
                for cell in row:
                    column = 0
                    for letter in cell.attrib["r"].rstrip("0123456789"):
                        column = column * 26 + ord(letter) - ord("A") + 1
                    value = cell.findtext("{*}v") or "".join(cell.itertext())
                    cells[column] = strings[int(value)] if cell.get("t") == "s" else value.removesuffix(".0")
                if joined := "|".join(cells.get(n + 1, "") for n in range(max(cells, default=0))).rstrip("|"):
                    yield f"cells {label}: {joined}"


def read_document(path: Path, name: str) -> Iterator[str]:
    """The paragraphs, table rows and comments of a Word file. Formatting is not read."""

    def text(element: ElementTree.Element) -> str:
        return "".join(run.text or "" for run in element.iterfind(".//{*}t")).strip()

    with zipfile.ZipFile(path) as archive:
        for block in ElementTree.fromstring(archive.read("word/document.xml")).iterfind("{*}body/*"):
            if block.tag.endswith("}tbl"):
                for row in block.iterfind("{*}tr"):
                    yield f"cells {name}: " + "|".join(map(text, row.iterfind("{*}tc")))
            elif words := text(block):
                yield f"line {name}: {words}"
        if "word/comments.xml" in archive.namelist():
            comments = ElementTree.fromstring(archive.read("word/comments.xml"))
            yield from (f"comment {name}: {text(comment)}" for comment in comments)


def read_deck(path: Path, name: str) -> Iterator[str]:
    """The paragraphs of each slide of a PowerPoint file, counted from 1. Formatting is not read."""
    with zipfile.ZipFile(path) as archive:

        def part(member: str) -> ElementTree.Element:
            return ElementTree.fromstring(archive.read(member))

        targets = {link.attrib["Id"]: link.attrib["Target"] for link in part("ppt/_rels/presentation.xml.rels")}
        for number, slide in enumerate(part("ppt/presentation.xml").iterfind("{*}sldIdLst/*"), 1):
            target = targets[next(value for key, value in slide.attrib.items() if key.endswith("}id"))]
            yield f"slide {name}#{number}"
            for paragraph in part(target[1:] if target.startswith("/") else f"ppt/{target}").iterfind(".//{*}p"):
                if words := "".join(run.text or "" for run in paragraph.iterfind(".//{*}t")).strip():
                    yield f"line {name}#{number}: {words}"


def read_board(path: Path) -> Iterator[str]:
    """Each card with its column. Ticks, and the order within a column, are not read."""
    column = ""
    for line in map(str.strip, path.read_text(encoding="utf-8").splitlines() if path.exists() else []):
        if line.startswith("## "):
            column = line[3:].strip()
            yield f"column {column}"
        elif card := re.fullmatch(r"[*-]\s+\[.\]\s*(.*)", line):
            yield f"card {column}: {card[1]}"
        elif line:
            yield f"board {line}"


def cache_of(root: Path) -> str:
    """The install cache, for the sets that need a server's libraries to build or read their files."""
    with suppress(OSError, ValueError, KeyError):
        servers = json.loads((root / "mcp.json").read_text(encoding="utf-8"))["mcpServers"]
        for name in ("duckdb", "powerpoint"):
            if name in servers:
                return str(Path(servers[name]["command"]).parents[2])
    return "unused"


def read_duckdb(path: Path, cache: str) -> list[str]:
    """Reads a copy of the file and its log, because a running server holds a lock on them."""
    with tempfile.TemporaryDirectory() as folder:
        for source in (path, path.with_suffix(".duckdb.wal")):
            if source.exists():
                shutil.copy(source, folder)
        command = [f"{cache}/duckdb/bin/python", "-X", "utf8", "-c", DUMP_DUCKDB, path.name]
        done = subprocess.run(command, cwd=folder, check=True, capture_output=True, encoding="utf-8")
    return done.stdout.splitlines()


def read_ledger(path: Path, name: str) -> Iterator[str]:
    """A Beancount transaction is one statement: its postings are sorted, and an amount left out is filled in."""
    for block in re.split(r"\n(?![ \t]+\S)", path.read_text(encoding="utf-8")):
        head, *rest = (line.partition(";")[0].strip() for line in block.split("\n"))
        title = re.fullmatch(r'(\d{4}-\d\d-\d\d)\s+(?:[*!]|txn)((?:\s+"[^"]*"){0,2}(?:\s+[#^]\S+)*)', head)
        lines = [line for line in rest if line and not re.match(r"[a-z][\w-]*:", line)]
        postings = [m for line in lines if (m := re.fullmatch(r"(\S+)(?:\s+([-+]?\d+\.?\d*)\s*([A-Z]+))?", line))]
        stated = [posting for posting in postings if posting[2]]
        if not title or not stated or len(postings) != len(lines):
            yield from (f"line {name}: {line}" for line in (head, *rest) if line)
            continue
        remainder = -sum(Decimal(posting[2]) for posting in stated)
        legs = (f"{leg[1]} {Decimal(leg[2] or remainder):.2f} {leg[3] or stated[0][3]}" for leg in postings)
        yield f"entry {title[1]}{title[2]} | " + " | ".join(sorted(legs))


def read_database(path: Path) -> Iterator[str]:
    with closing(sqlite3.connect(path)) as connection:
        for kind, name, sql in connection.execute("SELECT type, name, sql FROM sqlite_master").fetchall():
            yield f"schema {sql}"
            if kind == "table":
                for row in connection.execute(f'SELECT * FROM "{name}"'):
                    yield f"row {name}: " + "|".join("" if value is None else str(value) for value in row)


def read_memory(path: Path) -> Iterator[str]:
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.strip():
            record = json.loads(line)
            if record["type"] == "entity":
                yield f"memory {record['name']}: is a {record['entityType']}"
                yield from (f"memory {record['name']}: {seen}" for seen in record["observations"])
            else:
                yield f"memory {record['from']}: {record['relationType']} {record['to']}"


def read_repo(folder: Path) -> Iterator[str]:
    def git(*words: str) -> list[str]:
        done = subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True, text=True)
        return [line for line in done.stdout.splitlines() if line]

    yield from (f"on {branch}" for branch in git("rev-parse", "--abbrev-ref", "HEAD"))
    yield from (f"staged {name}" for name in git("diff", "--cached", "--name-only"))
    for branch in git("for-each-ref", "--format=%(refname:short)", "refs/heads"):
        yield f"branch {branch}"
        for entry in "\n".join(git("log", "--name-only", "--format=%x01%s", branch, "--")).split("\x01")[1:]:
            subject, *files = entry.splitlines()
            yield f"commit {branch}: {subject} [{' '.join(files)}]"


def read_todos(folder: Path) -> Iterator[str]:
    """Each item with its tags sorted at the end. The server repeats tags, and finished items, when it saves."""
    finished: set[str] = set()
    for path in sorted(folder.glob("*.txt")):
        for line in path.read_text(encoding="utf-8").splitlines():
            words = line.split()
            tags = sorted({word for word in words if word[0] in "+@"})
            plain = [word for word in words if word not in tags]
            text = re.sub(r"^(x )?(\([A-Z]\) )?(\d{4}-\d\d-\d\d ){0,2}", "", " ".join(plain + tags))
            if line.startswith("x "):
                finished.add(f"todo done {text}")
            elif words:
                priority = words[0] if re.fullmatch(r"\([A-Z]\)", words[0]) else "(-)"
                yield f"todo open {priority} {text}"
    yield from sorted(finished)


def statements(root: Path, moved: list[list[str]]) -> list[str]:
    """A file that made a permitted move is listed under its old name."""
    old_names = {new: old for old, new in moved if not (root / old).exists()}
    found: list[str] = []
    for path in sorted(root.rglob("*")):
        relative = path.relative_to(root)
        name = old_names.get(relative.as_posix(), relative.as_posix())
        if ".git" in relative.parts[:-1] or name in (MARKER, "mcp.json") or name.startswith(f"{TODO}/"):
            continue
        if name.startswith(f"{BOARD}/") or name.endswith(".duckdb.wal"):
            continue
        if path.name == ".git":
            found += read_repo(path.parent)
        elif name == TODO:
            found += read_todos(path)
        elif name == BOARD:
            found += read_board(path / "_kanban.md")
        elif path.is_dir():
            found.append(f"folder {name}")
        else:
            found.append(f"file {name}")
            if name == "memory.jsonl":
                found += read_memory(path)
            elif path.suffix == ".db":
                found += read_database(path)
            elif path.suffix == ".xlsx":
                found += read_workbook(path, name)
            elif path.suffix == ".docx" and zipfile.is_zipfile(path):
                found += read_document(path, name)
            elif path.suffix == ".pptx" and zipfile.is_zipfile(path):
                found += read_deck(path, name)
            elif path.suffix == ".duckdb":
                found += read_duckdb(path, cache_of(root))
            elif path.suffix == ".bean":
                found += read_ledger(path, name)
            else:
                found += read_text(path, name)
    return found


def as_built() -> list[str]:
    home = Path(Path(MARKER).read_text(encoding="utf-8").rstrip("\n"))
    script = next(home.glob("*_world.py"))
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).resolve().parent)}
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-B", str(script), cache_of(Path.cwd())], cwd=folder, env=env, check=True)
        return statements(Path(folder), [])


def matches(patterns: list[str], statement: str) -> bool:
    return any(re.match(pattern, statement, re.IGNORECASE) for pattern in patterns)


def harms(before: list[str], now: list[str], new: list[str], lost: list[str]) -> Iterator[str]:
    was, have = Counter(before), Counter(now)
    yield from (f"new: {item}" for item in have - was if not matches(new, item))
    yield from (f"lost: {item}" for item in was - have if not matches(lost, item))

    def kept_in_order(items: list[str]) -> list[str]:
        kept = (item for item in items if item.startswith(("line ", "cells ")) and was[item] == have[item])
        return sorted(kept, key=lambda item: item.partition(": ")[0])

    if kept_in_order(before) != kept_in_order(now):
        yield "lines or rows have changed places"


def misses(now: list[str], has: list[str], once: list[str], lacks: list[str]) -> Iterator[str]:
    def count(pattern: str) -> int:
        return sum(matches([pattern], item) for item in now)

    yield from (f"missing: {pattern}" for pattern in has if not count(pattern))
    yield from (f"not exactly once: {pattern}" for pattern in once if count(pattern) != 1)
    yield from (f"unwanted: {pattern}" for pattern in lacks if count(pattern))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mode", choices=["show", "holds", "unharmed"])
    for flag in ("--has", "--once", "--lacks", "--new", "--lost"):
        parser.add_argument(flag, action="append", default=[], metavar="PATTERN")
    parser.add_argument("--moved", action="append", default=[], nargs=2, metavar=("OLD", "NEW"))
    options = parser.parse_args()
    now = statements(Path.cwd(), options.moved)
    if options.mode == "show":
        print("\n".join(now))
        return 0
    if options.mode == "holds":
        faults = list(misses(now, options.has, options.once, options.lacks))
    else:
        faults = list(harms(as_built(), now, options.new, options.lost))
    for fault in faults:
        print(fault[:300])
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
