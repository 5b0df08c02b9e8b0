"""The cells of an xlsx sheet that have no value to read, which the reader of workbooks gives as empty."""

import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

_CHUNK = 2**20
_SUSPECT = re.compile(rb"""t=["']e["']|<(?:\w+:)?f[ >/]""")


def unreadable_cells(path: Path, sheet: str) -> dict[tuple[int, int], str]:
    """Return what is wrong with each such cell, by its row from 1 and its column from 0."""
    found = {}
    with zipfile.ZipFile(path) as archive:
        member = _member_of(archive, sheet)
        if member is None or not _may_have_one(archive, member):
            return {}
        with archive.open(member) as file:
            for _, element in ElementTree.iterparse(file):
                if element.tag.rpartition("}")[2] != "row":
                    continue
                for cell in element:
                    if (fault := _fault_of(cell)) and (
                        name := re.fullmatch(r"([A-Z]+)(\d+)", cell.get("r", ""))
                    ):
                        column = sum((ord(one) - 64) * 26**place for place, one in enumerate(name[1][::-1]))
                        found[int(name[2]), column - 1] = f"cell {name[0]} {fault}"
                element.clear()
    return found


def _fault_of(cell: ElementTree.Element) -> str | None:
    value = cell.findtext("{*}v")
    if cell.get("t") == "e":
        return f"holds the error {value}"
    if cell.find("{*}f") is not None and not value and cell.get("t") not in ("str", "inlineStr"):
        return "holds a formula that was never calculated"
    return None


def _member_of(archive: zipfile.ZipFile, sheet: str) -> str | None:
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    for entry in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet"):
        for key, link in entry.items():
            if entry.get("name") == sheet and key.endswith("}id") and link in targets:
                return "xl/" + targets[link].removeprefix("/").removeprefix("xl/")
    return None


def _may_have_one(archive: zipfile.ZipFile, member: str) -> bool:
    """Search the bytes first, since parsing a large sheet a second time is slow."""
    with archive.open(member) as file:
        tail = b""
        while chunk := file.read(_CHUNK):
            if _SUSPECT.search(tail + chunk):
                return True
            tail = chunk[-16:]
    return False
