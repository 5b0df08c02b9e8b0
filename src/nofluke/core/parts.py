"""What checks and agents share: a key in the suite file, and fields that may hold references."""

import inspect
from collections.abc import Awaitable, Callable, Hashable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from nofluke.core.case import Case
from nofluke.core.config import Config, given, validated
from nofluke.core.data import UNSET, digest, to_data
from nofluke.core.errors import placed
from nofluke.core.fingerprints import Fingerprint, Revised
from nofluke.core.live import Trial
from nofluke.core.located import like
from nofluke.core.questions import Judging
from nofluke.core.references import Anything, Reference, leaves
from nofluke.core.secrets import hide_in_settings
from nofluke.core.trace import Trace

T = TypeVar("T")

# The fields, of any kind of agent or check, through which a user may hand over a secret.
_SETTINGS = frozenset(
    {"python", "params", "command", "run", "env", "http", "headers", "body", "api_key", "settings", "mcp"}
)


@dataclass
class Workspace:
    """What the parts of one run share."""

    folder: Path  # Paths in the suite are relative to this.
    saves_state: bool = False
    warnings: list[str] = field(default_factory=list)
    data_files: list[Path] = field(default_factory=list)  # Which an export must not overwrite.
    cleanup: AsyncExitStack = field(default_factory=AsyncExitStack)  # Closed when the run ends.
    judge: Judging | None = None
    # Another variant's answer to the same trial, by case and index.
    reference_trace: Callable[[str, int], Awaitable[Trace | None]] | None = None
    # Waits for a request's turn, by server and requests a minute, where other processes share that limit.
    pace: Callable[[str, float], Awaitable[None]] | None = None
    hosts: dict[Hashable, Any] = field(default_factory=dict)  # Variants share these, and so their limits.
    _made: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]  # type: ignore[no-any-return]

    def files_read(self) -> list[Path]:
        """The files and folders that the suite names, as far as loading it has shown."""
        keys = [part for key in self._made if isinstance(key, tuple) for part in key]
        code = [self.folder / key for key in keys if isinstance(key, str) and key.endswith(".py")]
        return [*self.data_files, *code, *(key for key in keys if isinstance(key, Path))]

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)


@dataclass
class Part(Config):
    key: ClassVar[str]
    main: ClassVar[str]  # The field that takes the value written under the key.

    @cached_property
    def written(self) -> dict[str, Any]:
        """The fields with their references unresolved, to tell the suite's text from a case's."""
        return given(self)

    def prepare(self, workspace: Workspace) -> None:
        """Load what the part needs, and raise NoflukeError if it could never work."""

    def identity(self) -> Any:
        """What makes this part the same one in another run. It is hashed, never stored."""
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
        return frozenset(reference.root for reference in self.references) - {"any"}

    def bind(self, workspace: Workspace, case: Case, trial: Trial | None = None, saved: Any = UNSET) -> P:
        """`saved` is the output that `$baseline` stands for."""

        def resolve(value: Any) -> Any:
            if isinstance(value, Reference):
                return value.value(case, trial, saved)
            if isinstance(value, Template):
                return value.bind(workspace, case, trial, saved)
            if isinstance(value, dict):
                return like(value, {key: resolve(item) for key, item in value.items()})
            return like(value, [resolve(item) for item in value]) if isinstance(value, list) else value

        with placed(self.place):
            fields = resolve(self.fields)
            for name in _SETTINGS.intersection(fields):  # First: an error may quote them.
                hide_in_settings(fields[name], name)
            part = validated(self.cls, fields)
            part.written = self.fields
            part.prepare(workspace)
        return part


def fingerprint(value: Any) -> str:
    return digest(_comparable(value))


def content_fingerprint(value: Any) -> Fingerprint:
    """Fingerprint a part of a case, so that line ends and the layout of code make no difference."""
    former = _comparable(value)
    mark, now = digest(former), _as_of_today(former)
    return Fingerprint(mark if now == former else digest(now), mark)


def _as_of_today(data: Any) -> Any:
    if isinstance(data, Revised):
        return data.now
    if isinstance(data, str):  # A text that is only a line end is about that line end.
        return data.replace("\r\n", "\n") if "\r" in data and not data.isspace() else data
    if isinstance(data, dict):
        return {key: _as_of_today(item) for key, item in data.items()}
    return [_as_of_today(item) for item in data] if isinstance(data, list) else data


def _unnamed(fields: Any) -> Any:
    """Renaming a check does not make it another one."""
    return (
        {key: item for key, item in fields.items() if key != "name"} if isinstance(fields, dict) else fields
    )


def _comparable(value: Any) -> Any:
    if value is None or type(value) in (str, Revised):
        return value
    if type(value) is list:
        return [_comparable(item) for item in value]
    if isinstance(value, Template):
        return [value.cls.key, _comparable(_unnamed(value.fields))]
    if isinstance(value, Part):
        return [value.key, _comparable(_unnamed(value.identity()))]
    if isinstance(value, Config):
        return _comparable(given(value))
    if isinstance(value, dict):
        return {str(key): _comparable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_comparable(item) for item in value]
    if isinstance(value, Reference | Anything):
        return str(value)
    if inspect.isroutine(value) or inspect.isclass(value):
        return value.__qualname__
    return to_data(value, lenient=True)
