"""Reading UTF-8 text files, plain or gzipped, within the limits on size."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from nofluke.core import limits
from nofluke.core.errors import NoflukeError, suggest


def shown(path: Path) -> str:
    """Return a path as the user would type it from the current folder."""
    absolute = Path(os.path.normpath(path.absolute()))
    return str(absolute.relative_to(Path.cwd()) if absolute.is_relative_to(Path.cwd()) else path)


def require_file(path: Path) -> Path:
    """Return the path if it is a file, or raise an error that suggests a similar name."""
    if os.path.isdir(path):
        raise NoflukeError(f"{shown(path)} is a folder", "name a file in it")
    if not os.path.exists(path):
        siblings = [sibling.name for sibling in path.parent.iterdir()] if os.path.isdir(path.parent) else []
        fix = "correct the path; one in a suite file is relative to that file"
        raise NoflukeError(f"there is no file {shown(path)}", suggest(path.name, siblings, fix))
    return path


def read_text(path: Path, limit: int = limits.JSON_CHARS) -> str:
    with _opened(path, newline=None) as file:
        text = file.read(limit + 1)
    if len(text) > limit:
        raise _too_large(path, "the file", limit)
    return text


def read_head(path: Path) -> str:
    """Return the start of a file, or nothing if it cannot be read. Reading all of it will then say why."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            return str(file.read(4096))
    except (OSError, zlib.error, EOFError):
        return ""


def read_lines(path: Path) -> Iterator[str]:
    """Yield each line with its line ending, as the csv module needs."""
    total = 0
    with _opened(path, newline="") as file:
        while line := file.readline(limits.JSON_CHARS + 1):
            total += len(line)
            if len(line) > limits.JSON_CHARS:
                raise _too_large(path, "a line", limits.JSON_CHARS)
            if total > limits.STREAM_CHARS:
                raise _too_large(path, "the file", limits.STREAM_CHARS)
            yield line


@contextmanager
def _opened(path: Path, newline: str | None) -> Iterator[TextIO]:
    require_file(path)
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        _refuse_if_huge(path)
        with opener(path, "rt", encoding="utf-8-sig", newline=newline) as file:
            yield file
    except UnicodeDecodeError:
        with opener(path, "rt", encoding="utf-8", errors="replace") as file:
            line = 1
            while (text := file.read(limits.MB)) and "\ufffd" not in text:
                line += text.count("\n")
            line += text.partition("\ufffd")[0].count("\n")
        fix = 'save the file as UTF-8 (in Excel: Save As, "CSV UTF-8")'
        raise NoflukeError("this is not UTF-8 text", fix, f"{shown(path)}:{line}") from None
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        fix = "compress it again, or drop .gz from its name if it is plain text"
        raise NoflukeError(f"this is not a whole gzip file ({error})", fix, shown(path)) from None
    except OSError as error:
        problem = f"cannot read it: {error.strerror}"
        raise NoflukeError(problem, "check its permissions", shown(path)) from None


def _refuse_if_huge(path: Path) -> None:
    """Refuse a huge file or a gzip bomb up front. Unzipping is cheap next to parsing the rows."""
    size = path.stat().st_size
    if path.suffix.lower() == ".gz" and size:
        with path.open("rb") as packed, gzip.open(packed) as file:
            while (size := file.tell()) <= limits.STREAM_CHARS and file.read(limits.MB):
                if size >= limits.GZIP_FREE_BYTES and size > packed.tell() * limits.GZIP_RATIO:
                    problem = f"it unzips to over {limits.GZIP_RATIO} times its size"
                    raise NoflukeError(problem, "if that is expected, unzip it first", shown(path))
    if size > limits.STREAM_CHARS:
        raise _too_large(path, "the file", limits.STREAM_CHARS)


def _too_large(path: Path, what: str, limit: int) -> NoflukeError:
    fix = "split it; many cases are best kept in CSV or JSONL"
    return NoflukeError(f"{what} is over the limit of {limit // limits.MB:,} MB", fix, shown(path))
