"""Rewrites parts of a loaded suite for another suite file, whose folder its paths must start from."""

import inspect
import os
import sys
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from nofluke.agents.kinds import field_roles_of
from nofluke.checks import Command, Judge, Python, Schema, Similar
from nofluke.checks.base import OutputCheck
from nofluke.checks.parse import check_named
from nofluke.core.case import Case
from nofluke.core.config import field_names
from nofluke.core.data import NotData, Written, structured, to_data
from nofluke.core.errors import NoflukeError
from nofluke.core.located import Located, LocatedMap, like
from nofluke.core.parts import Template, Workspace
from nofluke.core.protocols import FieldRole
from nofluke.core.references import VALIDATION_TRIAL, Reference
from nofluke.files.folders import copies_of

_BESIDE = field_names(OutputCheck)  # These stand beside a check's key, not under it.
_LITERAL = ("name", "at", "extract")
_PATH_FIELDS = {Python: "function", Schema: "schema", Command: "files", Judge: "prompt", Similar: "model"}
_FUNCTION_KEYS = ("agent", "fixture", "state")  # A suite may write a function's address under these.


@dataclass
class Move:
    source: Workspace
    folder: Path  # The other suite's.

    @property
    def stays(self) -> bool:
        return self.source.folder.resolve() == self.folder.resolve()

    def path(self, written: Any) -> str:
        path = self.source.folder / written
        if os.path.isabs(written) and isinstance(written, str):  # noqa: PTH117
            return written
        return Path(os.path.relpath(path.parent.resolve() / path.name, self.folder.resolve())).as_posix()

    def files(self, written: Any) -> Any:
        moved = {name: self.path(path) for name, path in copies_of(written, self.source).items()}
        as_listed = all(PurePosixPath(path).name == name for name, path in moved.items())
        return list(moved.values()) if as_listed else moved

    def function(self, written: Any) -> str:
        if not isinstance(written, str):
            return self._address_of(written)
        where, _, name = written.strip().rpartition(":")
        if where.endswith(".py"):
            return f"{self.path(where)}:{name}"
        module = where.replace(".", "/")  # One beside the suite is not found from another folder.
        beside = [f for f in (f"{module}.py", f"{module}/__init__.py") if (self.source.folder / f).is_file()]
        return f"{self.path(beside[0])}:{name}" if beside and not self.stays else written

    def _address_of(self, function: Any) -> str:
        name = getattr(function, "__qualname__", type(function).__name__)
        module = sys.modules.get(getattr(function, "__module__", ""))
        if module is None or getattr(module, name, None) is not function:
            fix = "make it a function at the top level of a module"
            raise NoflukeError(f"a suite file has no way to name {name}", fix)
        file = Path(inspect.getfile(module))
        return f"{module.__name__ if 'site-packages' in file.parts else self.path(file)}:{name}"

    def check(self, template: Template[Any], case: Case) -> dict[str, Any]:
        cls = template.cls
        if check_named(cls.key) is not cls:
            problem = f"a suite file has no way to write the check {cls.key}"
            raise NoflukeError(problem, "write the case by hand", template.place)
        fields = like(template.fields, dict(template.fields))
        for kind, name in _PATH_FIELDS.items():
            if issubclass(cls, kind) and fields.get(name) is not None:
                fields[name] = self._path_field(name, fields[name], case)
        written = {
            key: value if key in _LITERAL else self._field_data(value, case) for key, value in fields.items()
        }
        own = {key: written[key] for key in field_names(cls) if key in written and key not in _BESIDE}
        is_short = list(own) == [cls.main] and not (cls.spreads and isinstance(own[cls.main], dict))
        if cls.spreads and not is_short:
            beside = {key: value for key, value in written.items() if key in _BESIDE}
            return like(fields, {cls.key: like(fields, own), **beside})  # type: ignore[no-any-return]
        check = LocatedMap({cls.key: written.pop(cls.main, True), **written})
        typed = fields.typed if isinstance(fields, Located) else {}
        check.typed = {cls.key if key == cls.main else key: text for key, text in typed.items()}
        return check

    def _path_field(self, name: str, value: Any, case: Case) -> Any:
        def resolved(one: Any) -> Any:
            if isinstance(one, Reference):
                return one.value(case, VALIDATION_TRIAL, None)
            if isinstance(one, dict):
                return {key: resolved(item) for key, item in one.items()}
            return list(map(resolved, one)) if isinstance(one, list) else one

        given = resolved(value)
        if name == "function":
            return self.function(given)
        if name == "files":
            return self.files(given)
        if name == "prompt":
            return {"file": self.path(given["file"])} if isinstance(given, dict) else value
        is_path = isinstance(structured(given), str | os.PathLike)
        return self.path(given) if is_path and os.path.exists(self.source.folder / given) else value

    def _field_data(self, value: Any, case: Case) -> Any:
        """Return a check's field as it is written in a suite, where text that starts with `$` is escaped."""
        if isinstance(value, Template):
            return self.check(value, case)
        if isinstance(value, Reference):
            return str(value)
        if isinstance(value, dict):
            return like(value, {str(key): self._field_data(item, case) for key, item in value.items()})
        if isinstance(value, list | tuple):
            return like(value, [self._field_data(item, case) for item in value])
        is_ambiguous = isinstance(value, str) and value.startswith("$") and not value[1:2].isdigit()
        return f"${value}" if is_ambiguous else as_data(value)

    def settings(self, value: Any, key: str, roles: dict[str, FieldRole] | None = None) -> Any:
        """Rewrite an agent, a judge or a hook for the other folder. `${NAME}` is left unexpanded."""
        role = roles.get(key) if roles else None
        is_address = isinstance(value, str) and (role is FieldRole.FUNCTION or key in _FUNCTION_KEYS)
        if callable(value) or is_address:
            return self.function(value)
        if role is FieldRole.COMMAND and not self.stays:
            fix = "put the new suite beside the old one, or first write a suite there with its `agent`"
            raise NoflukeError(f"cannot tell which words of the agent's `{key}` are paths", fix)
        is_plain = isinstance(value, str) and not value.startswith("$")  # A reference is resolved later.
        if key in ("file", "calibration") or (role is FieldRole.PATH and is_plain):
            return self.path(value)
        if isinstance(value, dict) and role not in (FieldRole.DATA, FieldRole.PATH):
            if roles is None or key == "agent":
                roles = field_roles_of(value)
            return like(value, {name: self.settings(item, name, roles) for name, item in value.items()})
        if isinstance(value, list):
            return like(value, [self.settings(item, "", roles) for item in value])
        return as_data(value)


def as_data(value: Any) -> Any:
    """Return JSON data. Unlike `to_data`, this keeps how each number and each `true` was typed."""
    if isinstance(value, dict):
        return like(value, {str(key): as_data(item) for key, item in value.items()})
    if isinstance(value, list):
        return like(value, [as_data(item) for item in value])
    try:
        return value if isinstance(value, Written) else to_data(value)
    except NotData as error:
        raise NoflukeError(f"a suite file cannot hold {error}", "write the case by hand") from None
