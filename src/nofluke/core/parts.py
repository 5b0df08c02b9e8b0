"""Parts, which are checks and agents: how one is bound to a case, and how it is fingerprinted."""

import inspect
from collections.abc import Awaitable, Callable, Hashable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from nofluke.core.case import Case
from nofluke.core.config import Config, given, is_builtin, validated
from nofluke.core.data import UNSET, digest, to_data
from nofluke.core.errors import placed
from nofluke.core.fingerprints import Fingerprint, Revised
from nofluke.core.located import like
from nofluke.core.questions import Judging
from nofluke.core.references import Anything, Reference, leaves
from nofluke.core.secrets import hide_in_settings
from nofluke.core.trace import Trace
from nofluke.core.trial import Trial

T = TypeVar("T")

# The fields, of any kind of agent or check, through which a user may hand over a secret.
_SETTINGS = frozenset(
    {"python", "params", "command", "run", "env", "http", "headers", "body", "api_key", "settings", "mcp"}
)


@dataclass
class Workspace:
    """The state that the checks and the agent of one run share."""

    folder: Path  # Paths in the suite are relative to this.
    saves_state: bool = False
    warnings: list[str] = field(default_factory=list)
    data_files: list[Path] = field(default_factory=list)  # An export must not overwrite these.
    cleanup: AsyncExitStack = field(default_factory=AsyncExitStack)  # Closed when the run ends.
    judge: Judging | None = None
    # Returns the reference variant's trace for a case id and a trial index.
    reference_trace: Callable[[str, int], Awaitable[Trace | None]] | None = None
    # Waits until a request may go to a server whose limit per minute is shared with other processes.
    pace: Callable[[str, float], Awaitable[None]] | None = None
    hosts: dict[Hashable, Any] = field(default_factory=dict)  # Rate limiters, which variants share.
    _made: dict[Hashable, Any] = field(default_factory=dict)
    _noted: set[Path] = field(default_factory=set)

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return what `make` returns, calling it only the first time that `key` is seen."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]  # type: ignore[no-any-return]

    def note_file(self, path: Path) -> Path:
        """Record that the suite uses this file or folder, and return it."""
        self._noted.add(path)
        return path

    def files_read(self) -> list[Path]:
        """Return the files and folders that the suite has used so far."""
        return [*self.data_files, *sorted(self._noted)]

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)


@dataclass
class Part(Config):
    """A check or an agent."""

    key: ClassVar[str]  # Its name in a suite file.
    main: ClassVar[str]  # The field that takes the value written under the key.

    @cached_property
    def written(self) -> dict[str, Any]:
        """The fields as the suite has them, with references unresolved."""
        return given(self)

    def prepare(self, workspace: Workspace) -> None:
        """Load what the part needs, and raise NoflukeError if it could never work."""

    def identity(self) -> Any:
        """Return the data that the part's fingerprint is a hash of."""
        return given(self)


P = TypeVar("P", bound=Part)


@dataclass
class Template(Generic[P]):
    """A part whose references are not resolved yet."""

    cls: type[P]
    fields: dict[str, Any]
    place: str | None

    @cached_property
    def references(self) -> list[Reference]:
        found = []
        for leaf in leaves(self.fields):
            if isinstance(leaf, Template):
                found.extend(leaf.references)
            elif isinstance(leaf, Reference):
                found.append(leaf)
        return found

    @cached_property
    def roots(self) -> frozenset[str]:
        """What its references start with, such as "expected"."""
        return frozenset(reference.root for reference in self.references) - {"any"}

    @cached_property
    def from_fixture(self) -> list[Reference]:
        """Its references to what a fixture yields."""
        return [reference for reference in self.references if reference.needs_fixture]

    def bind(self, workspace: Workspace, case: Case, trial: Trial | None = None, saved: Any = UNSET) -> P:
        """Resolve the references, and return the validated part. `$baseline` stands for `saved`."""
        with placed(self.place):
            fields = _resolved(self.fields, workspace, case, trial, saved)
            for name in _SETTINGS.intersection(fields):  # Before validation, whose errors may quote them.
                hide_in_settings(fields[name], name)
            if not is_builtin(self.cls):
                hide_in_settings(fields, "settings")
            part = validated(self.cls, fields)
            part.written = self.fields
            part.prepare(workspace)
        return part


def _resolved(value: Any, workspace: Workspace, case: Case, trial: Trial | None, saved: Any) -> Any:
    if isinstance(value, Reference):
        return value.value(case, trial, saved)
    if isinstance(value, Template):
        return value.bind(workspace, case, trial, saved)
    if isinstance(value, dict):
        fields = {key: _resolved(item, workspace, case, trial, saved) for key, item in value.items()}
        return like(value, fields)
    if isinstance(value, list):
        return like(value, [_resolved(item, workspace, case, trial, saved) for item in value])
    return value


def fingerprint(value: Any) -> str:
    return digest(_comparable(value))


def content_fingerprint(value: Any) -> Fingerprint:
    """Fingerprint a part of a case, so that line ends and the layout of code make no difference."""
    former = _comparable(value)
    hashed = digest(former)
    return Fingerprint(hashed if _is_normal(former) else digest(_normalised(former)), hashed)


def _is_normal(data: Any) -> bool:
    """Tell, without making a copy, that `_normalised` would change nothing."""
    if isinstance(data, str):
        return type(data) is not Revised and "\r" not in data
    if isinstance(data, list):
        return all(map(_is_normal, data))
    return not isinstance(data, dict) or all(map(_is_normal, data.values()))


def _normalised(data: Any) -> Any:
    if isinstance(data, Revised):
        return data.now
    if isinstance(data, str):  # In a text that is only white space, the line end is the point.
        return data.replace("\r\n", "\n") if "\r" in data and not data.isspace() else data
    if isinstance(data, dict):
        return {key: _normalised(item) for key, item in data.items()}
    return [_normalised(item) for item in data] if isinstance(data, list) else data


def _unnamed(fields: Any) -> Any:
    """Drop `name`, because renaming a check does not make it another one."""
    if not isinstance(fields, dict):
        return fields
    return {key: item for key, item in fields.items() if key != "name"}


def _comparable(value: Any) -> Any:
    """Return the value as JSON data. Any change here changes the fingerprints in stored files."""
    if value is None or type(value) in (str, Revised):
        return value
    if type(value) is list:
        return list(map(_comparable, value))
    if isinstance(value, dict):
        return {str(key): _comparable(item) for key, item in value.items()}
    if isinstance(value, Template):
        return [value.cls.key, _comparable(_unnamed(value.fields))]
    if isinstance(value, Part):
        return [value.key, _comparable(_unnamed(value.identity()))]
    if isinstance(value, Config):
        return _comparable(given(value))
    if isinstance(value, list | tuple):
        return [_comparable(item) for item in value]
    if isinstance(value, Reference | Anything):
        return str(value)
    if inspect.isroutine(value) or inspect.isclass(value):
        return value.__qualname__
    return to_data(value, lenient=True)
