"""Reads the `.env` file beside a suite. Only the command does so, never the library."""

import logging
import os
from dataclasses import dataclass, field
from io import StringIO
from pathlib import Path

from nofluke.core.secrets import hide, hide_environment, secrets_of_variable
from nofluke.core.trial import current_trial
from nofluke.files.text import read_text, shown


@dataclass
class EnvFile:
    """Adds one suite's `.env` variables to this process's environment. Real variables take precedence."""

    is_enabled: bool = False
    _source: tuple[Path, str] | None = None
    _added: dict[str, str] = field(default_factory=dict)
    _warned: set[str] = field(default_factory=set)

    @property
    def variables(self) -> list[str]:
        """Return the names of the variables that came from the file."""
        return list(self._added)

    def use(self, folder: Path) -> None:
        """Read the file in `folder`, in place of the last one: one suite must not get another's keys."""
        if not self.is_enabled or current_trial.get():  # An agent may itself use the library.
            return
        path = folder.absolute() / ".env"  # A virtual environment may have this name too.
        is_off = os.environ.get("PYTHON_DOTENV_DISABLED", "").lower() in ("1", "true", "t", "yes", "y")
        source = (path, read_text(path)) if os.path.isfile(path) and not is_off else None
        if source == self._source:
            return
        for name, value in self._added.items():
            if os.environ.get(name) == value:
                del os.environ[name]
        self._source, self._added = source, self._add(*source) if source else {}

    def _add(self, path: Path, text: str) -> dict[str, str]:
        from dotenv import load_dotenv
        from dotenv.parser import parse_stream

        hide_environment()  # From here on, each secret that is put into the environment is blanked.
        usable = []
        for binding in parse_stream(StringIO(text)):
            name, value = binding.key or "", binding.value or ""
            written = binding.original.string
            line = binding.original.line + written[: len(written) - len(written.lstrip())].count("\n")
            if binding.error or "=" in name or "\0" in written:
                self._warn(path, line, "write it as NAME=value")  # Not quoted, since it may hold a secret.
            elif name.startswith("NOFLUKE_"):  # Commands that read no suite would not see it.
                self._warn(path, line, f"set {name} in the real environment")
            else:
                usable.append(written)
                for secret in secrets_of_variable(name, value) if name in os.environ else ():
                    hide(secret)  # It will not be set, but an agent may still read the file.
        before = set(os.environ)
        load_dotenv(stream=StringIO("".join(usable)), override=False)
        return {name: value for name, value in os.environ.items() if name not in before}

    def _warn(self, path: Path, line: int, fix: str) -> None:
        if (warning := f"{shown(path)}:{line}: this line is skipped; {fix}") not in self._warned:
            self._warned.add(warning)
            logging.getLogger("nofluke").warning(warning)


env_file = EnvFile()
