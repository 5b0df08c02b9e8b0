"""A secret in a PDF or in a data URL is not stored."""

import sqlite3
import zlib
from base64 import a85encode, b64encode
from contextlib import closing

import pytest

from nofluke import Case, Suite

KEY = "sk-proj-Ab3dEf6hIj9kLm2nOp5qRs8tUv1wXy4z"
# A font in which each character's code is 29 under its own, as in a browser's PDF.
FONT = b"begincmap 1 beginbfrange <0003> <0061> <0020> endbfrange endcmap"


def pdf(*streams, info=b"", filters=b"/FlateDecode", pack=zlib.compress):
    parts = [
        b"1 0 obj<</Filter[%s]>>\nstream\n%s\nendstream endobj\n" % (filters, pack(one)) for one in streams
    ]
    return (
        b"%PDF-1.4\n" + b"".join(parts) + b"9 0 obj<<%s>>endobj\n" % info + b"%" + b"." * 200 + b"\n%%EOF\n"
    )


def in_ascii85(stream):
    return a85encode(zlib.compress(stream)) + b"~>"


def glyph_by_glyph(text):
    return b"BT " + b" 7 0 Td ".join(b"<%04x> Tj" % (ord(char) - 29) for char in text) + b" ET"


def stored_files(project):
    with closing(sqlite3.connect(project.folder / ".nofluke" / "runs.db")) as db:
        return [content for (content,) in db.execute("SELECT content FROM file")]


def run_with(project, document, way):
    encoded = b64encode(document).decode()
    if way == "file":
        case = Case(id="a", input="Read it.", files=[str(project.write("terms.pdf", document))])
    elif way == "data URL":
        case = Case(id="a", input=f"Read data:application/pdf;base64,{encoded}")
    else:
        case = Case(id="a", input={"source": {"type": "base64", "data": encoded}})
    return project.run(Suite(agent=lambda _: "ok", trials=1, checks=[{"equals": "ok"}], cases=[case]))


@pytest.mark.parametrize(
    "document",
    [
        pdf(b"BT (Use %s today) Tj ET" % KEY.encode()),
        pdf(b"BT [(Use)-333(%s)12(%s)]TJ ET" % (KEY[:5].encode(), KEY[5:].encode())),
        pdf(glyph_by_glyph(f"Use {KEY}"), FONT),
        pdf(b"BT (%s) Tj ET" % KEY.encode(), filters=b"/ASCII85Decode/FlateDecode", pack=in_ascii85),
        pdf(info=b"/URI(postgres://app:Hunter2Hunter@db/shop)"),
    ],
    ids=["plain", "kerned", "own font", "ascii85", "link"],
)
def test_a_pdf_with_a_secret_gives_way_to_a_note(project, document):
    assert run_with(project, document, "file")

    assert stored_files(project) == [b"This PDF holds a secret, so it was not stored. Open your own copy."]


def test_a_known_secret_is_found_across_two_lines(project, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "Zq81Kd02mZq7Lp4")
    document = pdf(b"BT (It is Zq81Kd0) Tj 0 -14 Td (2mZq7Lp4) Tj ET")

    run_with(project, document, "file")

    assert document not in stored_files(project)


@pytest.mark.parametrize("way", ["file", "data URL", "Anthropic's block"])
@pytest.mark.parametrize(("text", "is_stored"), [(KEY, False), ("Refunds take 30 days.", True)])
def test_only_a_pdf_without_a_secret_is_stored(project, way, text, is_stored):
    document = pdf(b"BT (%s) Tj ET" % text.encode())

    run_with(project, document, way)

    assert (document in stored_files(project)) == is_stored


def test_a_text_file_in_a_data_url_is_searched(project):
    url = f"data:text/plain;base64,{b64encode(f'Use {KEY}'.encode()).decode()}"

    assert project.trial(lambda _: url, {"equals": url})["output"] == "data:text/plain;base64,[secret]"


def test_a_damaged_pdf_is_stored_as_it_is(project):
    document = pdf(b"((( <zz> begincmap beginbfchar <01> <d8>", b"x", pack=bytes) + b"<<>>stream\n(\\"

    run_with(project, document, "file")

    assert stored_files(project) == [document]
