"""Reads a case's `files` for a model, and adds them to a message."""

import binascii
import codecs
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from nofluke.core import limits
from nofluke.core.data import text_of
from nofluke.core.errors import NoflukeError, Ungraded
from nofluke.core.media import DATA_URL, IMAGES, PDF, TEXT, media_type_of, size_text
from nofluke.core.parts import Workspace
from nofluke.files.folders import Copies, copies_of
from nofluke.files.text import shown

MOST_FILES = 100
MOST_BYTES = 20 * limits.MB  # Of one case's files together. As base64, they fit the providers' requests.

_NAMED_TYPES = {".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf"}
_CONVERT = "convert it to PNG, JPEG, GIF, WebP, PDF or UTF-8 text, or use a python or command agent"


@dataclass(frozen=True)
class Attachment:
    """An image, a PDF or a text. A file is read at each use, so that a large suite fits in memory."""

    name: str
    media_type: str
    size: int
    source: Path | bytes

    def content(self) -> bytes:
        try:
            return self.source if isinstance(self.source, bytes) else self.source.read_bytes()
        except OSError as error:
            raise Ungraded(f"cannot read {self.name}: {error.strerror}") from None

    def text(self) -> str:
        return self.content().decode("utf-8-sig", errors="replace").replace("\r\n", "\n")

    def part(self) -> dict[str, Any]:
        """Return an image or a PDF as a part of a message in OpenAI's format."""
        url = f"data:{self.media_type};base64,{b64encode(self.content()).decode()}"
        if self.media_type in IMAGES:  # It goes without its name, which in a data set is often the answer.
            return {"type": "image_url", "image_url": {"url": url}}
        name = self.name.rpartition("/")[2]
        name = name if name.lower().endswith(".pdf") else f"{name}.pdf"
        return {"type": "file", "file": {"filename": name, "file_data": url}}


def attachments_of(files: Any, workspace: Workspace) -> list[Attachment]:
    """Return a case's `files`, and refuse them unless a model can be sent them all."""
    if isinstance(files, list) and all(isinstance(one, Attachment) for one in files):
        return files  # A judge's.
    return _within_limits(copies_of(files, workspace), workspace)


def media_among(files: Any, workspace: Workspace) -> list[Attachment]:
    """Return the images and PDFs that `files` names one by one."""
    copies = copies_of(files, workspace)
    return _within_limits({name: path for name, path in copies.items() if is_media(path)}, workspace)


def _within_limits(copies: Copies, workspace: Workspace) -> list[Attachment]:
    if len(copies) > MOST_FILES:
        raise NoflukeError(f"{len(copies):,} `files` are over the limit of {MOST_FILES}", "split the case")
    found = [_once(name, path, workspace) for name, path in copies.items()]
    if (size := sum(one.size for one in found)) > MOST_BYTES:
        raise _too_large(f"the `files` hold {size_text(size)}")
    return found


def is_media(path: Path) -> bool:
    """Tell whether a path is an image or a PDF."""
    try:
        return path.is_file() and media_type_of(_head_of(path)) is not None
    except OSError:
        return False


def attachment_in(url: str, name: str) -> Attachment | None:
    """Return the image or the PDF in a data URL, or None if it holds anything else."""
    if (match := DATA_URL.fullmatch(url)) is None:
        return None
    try:
        content = b64decode(match[2] + "==")
    except binascii.Error:
        return None
    media_type = media_type_of(content) or match[1]
    return Attachment(name, media_type, len(content), content) if media_type in (*IMAGES, PDF) else None


def with_attachments(content: Any, attachments: Sequence[Attachment]) -> Any:
    """Return a message's content, followed by the files. With only text files, text stays plain text."""
    texts = "".join(quoted_file(one.name, one.text()) for one in attachments if one.media_type == TEXT)
    media = [one.part() for one in attachments if one.media_type != TEXT]
    if isinstance(content, list):
        return [*content, *_text_parts(texts.lstrip()), *media]
    text = ("" if content is None else text_of(content)) + texts
    return [*_text_parts(text), *media] if media else text


def quoted_file(name: str, text: str, tag: str = "file") -> str:
    """Return a text file in the form in which it follows a prompt."""
    return f'\n\n<{tag} name="{name}">\n{text.rstrip()}\n</{tag}>'


def _text_parts(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "text": text}] if text.strip() else []  # Providers refuse a blank one.


def _once(name: str, path: Path, workspace: Workspace) -> Attachment:
    try:
        return workspace.once(("attachment", name, path), partial(_examined, name, path))
    except OSError as error:
        raise NoflukeError(f"cannot read {shown(path)}: {error.strerror}", "check its permissions") from None


def _examined(name: str, path: Path) -> Attachment:
    """Return a file with the type that its content has, or refuse it."""
    if not path.is_file():
        problem = f"{shown(path)} is {'a folder' if path.is_dir() else 'not a regular file'}"
        raise NoflukeError(f"{problem}, which cannot be sent to a model", "list each file that is to be sent")
    size = path.stat().st_size
    if size > MOST_BYTES:
        raise _too_large(f"{shown(path)} holds {size_text(size)}")
    if media_type := media_type_of(_head_of(path)):
        return Attachment(name, media_type, size, path)
    content = path.read_bytes()
    if not content.removeprefix(codecs.BOM_UTF8).strip():
        raise NoflukeError(f"{shown(path)} is empty", "fill it, or take it out of `files`")
    if (suffix := path.suffix.lower()) in _NAMED_TYPES:
        is_pointer = content.startswith(b"version https://git-lfs")
        problem = f"{shown(path)} is named {suffix}, but its content is neither an image nor a PDF"
        raise NoflukeError(problem, "fetch it with `git lfs pull`" if is_pointer else _CONVERT)
    if not _is_text(content):
        raise NoflukeError(f"{shown(path)} is not a kind of file that a model can be sent", _CONVERT)
    return Attachment(name, TEXT, size, path)


def _head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)


def _is_text(content: bytes) -> bool:
    try:
        return "\0" not in content.decode()
    except UnicodeDecodeError:
        return False


def _too_large(what: str) -> NoflukeError:
    problem = f"{what}, over the limit of {MOST_BYTES // limits.MB} MB that a model is sent for one case"
    return NoflukeError(problem, "scale the images down, or split the case")
