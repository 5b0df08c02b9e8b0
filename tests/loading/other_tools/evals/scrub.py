"""Copies result files without the paths of the machine that made them, and gzips those in JSON."""

import gzip
import sys
import zipfile
from pathlib import Path

import inspect_ai.log  # noqa: F401  It teaches zipfile the Zstandard that Inspect writes.

source, target, *folders = sys.argv[1:]


def scrubbed(content):
    for folder in (*folders, sys.base_prefix):
        content = content.replace(folder.encode(), b"/somewhere")
    return content


for file in Path(source).iterdir():
    if file.suffix == ".json":
        Path(target, f"{file.name}.gz").write_bytes(gzip.compress(scrubbed(file.read_bytes()), mtime=0))
        continue
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(Path(target, file.name), "w") as new:
        for member in old.infolist():
            new.writestr(member.filename, scrubbed(old.read(member)), member.compress_type)
