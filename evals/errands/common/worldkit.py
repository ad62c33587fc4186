"""Builders that the worlds share. They write below the current directory and give the same result every time."""

import hashlib
import json
import os
import sqlite3
import subprocess
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar
from xml.sax.saxutils import escape

T = TypeVar("T")
Row = Sequence[str | int | None]
OOXML = "http://schemas.openxmlformats.org"


def draw(key: str, options: Sequence[T]) -> T:
    """One of the options: scattered, but always the same for a key."""
    return options[int(hashlib.sha256(key.encode()).hexdigest(), 16) % len(options)]


def put(name: str, text: str | Iterable[str]) -> None:
    """Writes a text, or lines, with a final newline."""
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text((text if isinstance(text, str) else "\n".join(text)) + "\n", encoding="utf-8")


def put_csv(name: str, header: str, rows: Iterable[Row]) -> None:
    put(name, [header, *(",".join(map(str, row)) for row in rows)])


def put_json(name: str, value: object) -> None:
    put(name, json.dumps(value, indent=2))


def folders(*names: str) -> None:
    for name in names:
        Path(name).mkdir(parents=True)


def put_table(database: str, name: str, columns: str, rows: Sequence[Row]) -> None:
    """Creates a table with an id that counts from 1, followed by the columns."""
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute(f"CREATE TABLE {name} (id INTEGER PRIMARY KEY, {columns})")
        connection.executemany(f"INSERT INTO {name} VALUES (NULL{', ?' * len(rows[0])})", rows)


def put_memory(entities: Iterable[tuple[str, str, list[str]]]) -> None:
    records = ({"type": "entity", "name": n, "entityType": kind, "observations": seen} for n, kind, seen in entities)
    put("memory.jsonl", map(json.dumps, records))


def sheet_xml(rows: Sequence[Row]) -> str:
    body = ""
    for number, row in enumerate(rows, 1):
        body += f'<row r="{number}">'
        for column, value in enumerate(row):
            place = f"{chr(ord('A') + column)}{number}"
            if isinstance(value, str):
                body += f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
            elif value is not None:
                body += f'<c r="{place}"><v>{value}</v></c>'
        body += "</row>"
    size = f'<dimension ref="A1:{chr(ord("A") + len(rows[0]) - 1)}{len(rows)}"/>'
    return f'<worksheet xmlns="{OOXML}/spreadsheetml/2006/main">{size}<sheetData>{body}</sheetData></worksheet>'


def put_workbook(name: str, sheets: Mapping[str, Sequence[Row]]) -> None:
    """Writes a plain .xlsx file of at most 26 columns a sheet."""
    relation = f"{OOXML}/officeDocument/2006/relationships"

    def links(*targets: tuple[str, str]) -> str:
        items = "".join(
            f'<Relationship Id="rId{n}" Type="{relation}/{kind}" Target="{target}"/>'
            for n, (kind, target) in enumerate(targets, 1)
        )
        return f'<Relationships xmlns="{OOXML}/package/2006/relationships">{items}</Relationships>'

    pages = {f"worksheets/sheet{n}.xml": sheet_xml(rows) for n, rows in enumerate(sheets.values(), 1)}
    kinds = {"workbook.xml": "sheet.main", "styles.xml": "styles", **dict.fromkeys(pages, "worksheet")}
    overrides = "".join(
        f'<Override PartName="/xl/{part}" '
        f'ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.{kind}+xml"/>'
        for part, kind in kinds.items()
    )
    tabs = "".join(f'<sheet name="{title}" sheetId="{n}" r:id="rId{n}"/>' for n, title in enumerate(sheets, 1))
    parts = {
        "[Content_Types].xml": f'<Types xmlns="{OOXML}/package/2006/content-types">'
        '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        f'<Default Extension="xml" ContentType="application/xml"/>{overrides}</Types>',
        "_rels/.rels": links(("officeDocument", "xl/workbook.xml")),
        "xl/workbook.xml": f'<workbook xmlns="{OOXML}/spreadsheetml/2006/main" xmlns:r="{relation}">'
        f"<bookViews><workbookView/></bookViews><sheets>{tabs}</sheets></workbook>",
        "xl/_rels/workbook.xml.rels": links(*(("worksheet", page) for page in pages), ("styles", "styles.xml")),
        "xl/styles.xml": f'<styleSheet xmlns="{OOXML}/spreadsheetml/2006/main">'
        '<fonts><font><sz val="11"/><name val="Calibri"/></font></fonts>'
        '<fills><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill></fills>'
        '<borders><border/></borders><cellStyleXfs><xf/></cellStyleXfs><cellXfs><xf xfId="0"/></cellXfs>'
        '<cellStyles><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>',
        **{f"xl/{page}": xml for page, xml in pages.items()},
    }
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(name, "w") as archive:
        for part, xml in parts.items():
            archive.writestr(zipfile.ZipInfo(part), f'<?xml version="1.0" encoding="UTF-8"?>\n{xml}')


class Repo:
    """A new git repository whose commits have fixed authors and dates."""

    def __init__(self, folder: str, owner: str) -> None:
        self.folder = folder
        folders(folder)
        self.git("init", "--initial-branch=main")
        self.git("config", "user.name", owner)
        self.git("config", "user.email", "office@mail.example")

    def git(self, *words: str, **variables: str) -> None:
        env = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")}
        env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", **variables}
        subprocess.run(["git", *words], cwd=self.folder, env=env, check=True, capture_output=True)

    def commit(self, day: str, author: str, subject: str, files: Mapping[str, str]) -> None:
        for name, text in files.items():
            put(f"{self.folder}/{name}", text)
        self.git("add", *files)
        stamp = f"{day}T08:30:00+00:00"
        who = f"{author} <{author.split()[0].lower()}@mail.example>"
        self.git("commit", "--author", who, "-m", subject, GIT_AUTHOR_DATE=stamp, GIT_COMMITTER_DATE=stamp)


def run_with(cache: str, folder: str, program: str, data: object) -> None:
    """Runs a program on the Python of a server in the cache, for its libraries. The data is JSON on standard input."""
    subprocess.run([f"{cache}/{folder}/bin/python", "-c", program], input=json.dumps(data), text=True, check=True)


def put_servers(
    cache: str, repo: str, database: str, name: str, program: str, *arguments: str, env: Mapping[str, str] | None = None
) -> None:
    """Writes mcp.json: the five reference servers, and a further one whose program is relative to the cache."""
    here = Path.cwd()

    def server(path: str, *words: object) -> dict[str, object]:
        return {"command": f"{cache}/{path}", "args": [str(word) for word in words]}

    servers = {
        "filesystem": server("node/node_modules/.bin/mcp-server-filesystem", here),
        "memory": server("node/node_modules/.bin/mcp-server-memory")
        | {"env": {"MEMORY_FILE_PATH": str(here / "memory.jsonl")}},
        "git": server("git-time/bin/mcp-server-git", "--repository", here / repo),
        "time": server("git-time/bin/mcp-server-time", "--local-timezone", "UTC"),
        "sqlite": server("sqlite/bin/mcp-server-sqlite", "--db-path", here / database),
        name: server(program, *arguments) | ({"env": dict(env)} if env else {}),
    }
    put_json("mcp.json", {"mcpServers": servers})
