"""Images and documents inside messages: telling their type, and showing their data URLs as short labels."""

import re
from typing import Any

IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # Not SVG, which can hold a script.
PDF, TEXT = "application/pdf", "text/plain"

# One that is only a few characters long is no burden to a reader, and may be what a case is about.
DATA_URL = re.compile(
    r"data:([\w.+-]{1,40}/[\w.+-]{1,80})(?:;[\w=.+-]{1,80}){0,4};base64,([A-Za-z0-9+/]{16,}+=*)"
)

_SIGNATURE = re.compile(rb"(\x89PNG\r\n\x1a\n)|(\xff\xd8\xff)|(GIF8[79]a)|(RIFF.{4}WEBP)|(%PDF-)", re.S)


def media_type_of(content: bytes) -> str | None:
    """Return the type of an image or a PDF from its first bytes, or None for anything else."""
    match = _SIGNATURE.match(content)
    return (*IMAGES, PDF)[match.lastindex - 1] if match and match.lastindex else None


def size_text(size: int) -> str:
    if size >= 2**20:
        return f"{size / 2**20:,.1f} MB"
    return f"{size / 1000:,.0f} kB" if size >= 1000 else f"{size} bytes"


def shortened(text: str) -> str:
    """Replace each data URL with a label, such as `[image/png, 1.0 MB]`."""

    def label(url: re.Match[str]) -> str:
        return f"[{url[1]}, {size_text(len(url[2].rstrip('=')) * 3 // 4)}]"

    return DATA_URL.sub(label, text) if ";base64," in text else text


def data_url_of(part: Any) -> str | None:
    """Return the data URL of a message's part that holds a file, in OpenAI's or Anthropic's format."""
    if not isinstance(part, dict):
        return None
    url = None
    if part.get("type") in ("image_url", "input_image"):
        url = image.get("url") if isinstance(image := part.get("image_url"), dict) else image
    elif part.get("type") in ("file", "input_file") and isinstance(file := part.get("file", part), dict):
        url = file.get("file_data")
    elif isinstance(source := part.get("source"), dict) and source.get("type") == "base64":
        url = f"data:{source.get('media_type')};base64,{source.get('data')}"
    return url if isinstance(url, str) and DATA_URL.fullmatch(url) else None


def text_in(part: Any) -> str | None:
    """Return the text of a message's part, or None if it is another kind of part."""
    is_text = isinstance(part, dict) and part.get("type", "text") in ("text", "input_text")
    text = part.get("text") if is_text else part
    return text if isinstance(text, str) else None


def flattened(content: Any) -> Any:
    """Return parts that are text and files as one text, with each file's data URL. Leave other values be."""
    if not isinstance(content, list) or not any(urls := list(map(data_url_of, content))):
        return content
    lines = [url or text_in(part) for url, part in zip(urls, content, strict=True)]
    return content if None in lines else "\n".join(filter(None, lines))


def readable(value: Any) -> Any:
    """Return a copy of JSON data in which each embedded file is a label."""
    value = flattened(value)
    if isinstance(value, dict):
        if "source" in value and (url := data_url_of(value)):
            return shortened(url)
        return {key: readable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(readable, value))
    return shortened(value) if isinstance(value, str) else value
