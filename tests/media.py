"""Small images and a PDF that are real files, and messages that hold them."""

import random
import struct
import zlib
from base64 import b64decode, b64encode

GIF = b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
PDF = (
    b"%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n"
    b"2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
    b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 72 72]>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n"
)


def png(side=16, seed=0):
    """Return a square of noise, which takes about three bytes a pixel."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    noise = random.Random(seed)
    rows = b"".join(b"\0" + noise.randbytes(3 * side) for _ in range(side))
    head = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


PNG = png()


def base64(content):
    return b64encode(content).decode()


def data_url(content, media_type="image/png"):
    return f"data:{media_type};base64,{base64(content)}"


def image_part(content):
    return {"type": "image_url", "image_url": {"url": data_url(content)}}


def asking_about(content, text="What is this?"):
    """Return a case's `messages`: a question with an image."""
    return [{"role": "user", "content": [{"type": "text", "text": text}, image_part(content)]}]
