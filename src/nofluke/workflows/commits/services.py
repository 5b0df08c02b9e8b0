"""Finds out whether a server on this machine runs code from the user's folder. No connection is made."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from nofluke.files.sources import CODE, files_used_by

_MODULE = re.compile(r"([A-Za-z_][\w.]*)(:[\w()]+)?")  # As in `python -m app` and `uvicorn app.main:api`.


def files_behind(port: int, root: Path) -> Iterator[Path]:
    """Yield the files in `root` that the processes which listen on a port were started from, or import."""
    own = psutil.Process()  # A script that starts a run imports the agent too, and may simulate its model.
    for process in set(psutil.process_iter()) - {own, *own.parents()}:
        with suppress(psutil.Error, OSError):
            folder = Path(process.cwd())
            scripts = [path for path in _scripts_of(process.cmdline(), folder) if path.is_relative_to(root)]
            if scripts and _listens(process, port):
                yield from files_used_by(scripts, folder)


def _scripts_of(words: list[str], folder: Path) -> Iterator[Path]:
    for word in words:
        names = [word] if word.endswith(CODE) else []
        if module := _MODULE.fullmatch(word):
            stem = module[1].replace(".", "/")
            endings = (".py", "/__init__.py", "/__main__.py")
            names += [f"{parent}{stem}{ending}" for parent in ("", "src/") for ending in endings]
        yield from ((folder / name).resolve() for name in names if (folder / name).is_file())


def _listens(process: psutil.Process, port: int) -> bool:
    sockets = process.net_connections("tcp")
    return any(one.status == psutil.CONN_LISTEN and one.laddr.port == port for one in sockets)
