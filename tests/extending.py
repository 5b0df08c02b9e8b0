"""A copy of the package, for tests which prove that an addition takes one new file and one new line."""

import shutil
from pathlib import Path
from textwrap import dedent

import nofluke


def extend_package(folder, monkeypatch, *, file, source, table=None, after=None, line=None):
    """Copy the package into `folder`, add `file`, and make the commands that the test starts use the copy.

    `file` and `table` are paths inside the package. If `table` is given, `line` is added to it, below the
    first line that contains `after`.
    """
    package = folder / "nofluke"
    shutil.copytree(Path(nofluke.__file__).parent, package)
    assert not (package / file).exists()
    (package / file).write_text(dedent(source).lstrip("\n"))
    if table is not None:
        assert "\n" not in line
        lines = (package / table).read_text().splitlines()
        position = next(number for number, text in enumerate(lines) if after in text)
        lines.insert(position + 1, line)
        (package / table).write_text("\n".join(lines) + "\n")
    monkeypatch.setenv("PYTHONPATH", str(folder))
