"""Reading the JSON files in a ZIP archive, one at a time and within the limits on size."""

import json
import sys
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from nofluke.core import limits
from nofluke.core.errors import NoflukeError
from nofluke.files.text import require_file, shown

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD)
# zipfile unpacks all that it is asked to read before it looks at the size that the archive declared.
_CHUNK_BYTES = 4096
_DAMAGE = (zipfile.BadZipFile, zlib.error, ZstdError, EOFError, OSError, RuntimeError, ValueError)


def read_json_members(path: Path, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, Any]]:
    """Yield the name and value of each wanted JSON file. Of two with one name, the later one counts."""
    require_file(path)
    place = shown(path)
    try:
        with zipfile.ZipFile(path) as archive:
            _refuse_if_huge(archive.infolist(), path)
            for name, member in {member.filename: member for member in archive.infolist()}.items():
                if name.endswith(".json") and is_wanted(name):
                    place = f"{shown(path)}:{name}"
                    with archive.open(member) as file:
                        content = b"".join(iter(partial(file.read, _CHUNK_BYTES), b""))
                    yield name, json.loads(content)
    except _DAMAGE as error:
        fix = "copy the file again, once the tool has finished writing it"
        raise NoflukeError(f"cannot read this archive: {error}", fix, place) from None


def _refuse_if_huge(members: list[zipfile.ZipInfo], path: Path) -> None:
    total, problem = sum(member.file_size for member in members), None
    if any(member.compress_type not in _METHODS for member in members):
        raise NoflukeError("it is not compressed with Deflate or Zstandard", "use the original", shown(path))
    if any(member.file_size > limits.JSON_CHARS for member in members):
        problem = f"a file in it unzips to over {limits.JSON_CHARS // limits.MB:,} MB"
    elif total > limits.STREAM_CHARS:
        problem = f"it unzips to over {limits.STREAM_CHARS // limits.MB:,} MB"
    elif total >= limits.GZIP_FREE_BYTES and total > path.stat().st_size * limits.GZIP_RATIO:
        problem = f"it unzips to over {limits.GZIP_RATIO} times its size"
    if problem:
        raise NoflukeError(problem, "split the run into smaller ones, or save it uncompressed", shown(path))
