"""Fixtures that put other tools' results in a project's folder. README.md says where they came from."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

import nofluke

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture
def sample(project):
    """Return a function that copies a sample, edits its JSON if asked, and returns its name."""

    def copy(source, name=None, edit=None):
        name = name or source
        if (SAMPLES / source).is_dir():
            shutil.copytree(SAMPLES / source, project.folder / name)
            return name
        zipped = SAMPLES / f"{source}.gz"
        content = gzip.decompress(zipped.read_bytes()) if zipped.exists() else (SAMPLES / source).read_bytes()
        if edit:
            document = json.loads(content)
            edit(document)
            content = json.dumps(document).encode()
        project.write(name, content)
        return name

    return copy


@pytest.fixture
def refusal():
    """Return a function that gives the message with which a run is refused."""

    def message(wanted, **keywords):
        with pytest.raises(nofluke.NoflukeError) as refused:
            nofluke.load(wanted, **keywords)
        return str(refused.value)

    return message
