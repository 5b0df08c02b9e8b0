"""Writing a file so that a reader sees either its old content or all of the new."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from nofluke.core.errors import NoflukeError
from nofluke.files.text import shown


@contextmanager
def atomic_write(path: Path) -> Iterator[TextIO]:
    """Yield a temporary file, which replaces `path` if the block ends without an error.

    A symbolic link is followed, and an existing file keeps its permissions.
    """
    target = path.resolve()
    temporary = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        fix = "nothing was changed; check the folder's permissions and free space, or choose another path"
        raise NoflukeError(f"cannot write {shown(path)}: {error.strerror}", fix) from None
    finally:
        with suppress(OSError):
            temporary.unlink()
