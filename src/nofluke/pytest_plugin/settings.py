"""Reading the `--nofluke-*` options, which are validated like those of `nofluke run`."""

import os

import pytest

from nofluke.core.config import validated
from nofluke.core.errors import NoflukeError, placed
from nofluke.store.store import DEFAULT_PATH
from nofluke.workflows.options import Options

_OPTIONS = pytest.StashKey[Options]()


def options_of(config: pytest.Config) -> Options:
    if _OPTIONS not in config.stash:
        given = {name: config.getoption(f"nofluke_{name}") for name in ("trials", "seed", "name")}
        for name, value in given.items():
            with placed(f"--nofluke-{name}"):
                validated(Options, {name: value})
        if given["name"] == "latest":
            raise NoflukeError("`latest` always means the newest run", "choose another", "--nofluke-name")
        store = config.getoption("nofluke_store") or os.environ.get("NOFLUKE_STORE") or DEFAULT_PATH
        # Relative to where pytest started, since an earlier test may have changed the working folder.
        store = config.invocation_params.dir / os.path.expanduser(store)  # noqa: PTH111
        config.stash[_OPTIONS] = validated(Options, {**given, "store": store})
    return config.stash[_OPTIONS]
