"""A secret in a PDF or in a data URL is not stored."""

import sqlite3
from base64 import b64encode
from contextlib import closing
from io import BytesIO

import pytest
from pypdf import PdfWriter
from pypdf.annotations import Link
from pypdf.generic import ContentStream, DictionaryObject, NameObject

from nofluke import Case, Suite

KEY = "sk-proj-Ab3dEf6hIj9kLm2nOp5qRs8tUv1wXy4z"


def dictionary(**entries):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})


def pdf(drawing=b"", *, link=None, title=None):
    """Return a compressed PDF of one page."""
    writer, written = PdfWriter(), BytesIO()
    page, content = writer.add_blank_page(600, 800), ContentStream(None, writer)
    font = dictionary(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    page[NameObject("/Resources")] = dictionary(Font=dictionary(F1=font))
    content.set_data(drawing.replace(b"BT", b"BT /F1 12 Tf"))
    page.replace_contents(content)
    page.compress_content_streams()
    if link:
        writer.add_annotation(0, Link(rect=(0, 0, 9, 9), url=link))
    if title:
        writer.add_metadata({"/Title": title})
    writer.write(written)
    return written.getvalue()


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
        pdf(link="postgres://app:Hunter2Hunter@db/shop"),
        pdf(title=f"Notes on {KEY}"),
    ],
    ids=["plain", "kerned", "link", "title"],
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
    document = pdf(b"BT (Hello) Tj ET")[:200]

    run_with(project, document, "file")

    assert stored_files(project) == [document]
