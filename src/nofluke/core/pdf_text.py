"""The text in a PDF, to be searched for secrets."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from unicodedata import normalize

from pypdf import PdfReader

# Without a handler, its remarks on a damaged file would be printed in the middle of a run.
logging.getLogger("pypdf").addHandler(logging.NullHandler())


def text_of_pdf(content: bytes) -> str:
    """Return a PDF's metadata, pages, links and form fields, as far as they can be read."""
    texts: list[str] = []
    with suppress(Exception):  # A damaged file can make pypdf raise almost anything.
        texts.extend(_texts(PdfReader(BytesIO(content))))
    return normalize("NFKC", "\n".join(texts))  # This spells out ligatures.


def _texts(pdf: PdfReader) -> Iterator[str]:
    yield from map(str, (pdf.metadata or {}).values())
    for page in pdf.pages:
        yield page.extract_text()
        for reference in page.annotations or ():
            annotation = reference.get_object()
            yield from (str(annotation[key]) for key in ("/Contents", "/V") if key in annotation)
            if "/A" in annotation and "/URI" in annotation["/A"]:
                yield str(annotation["/A"]["/URI"])
