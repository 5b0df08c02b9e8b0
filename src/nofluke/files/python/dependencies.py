"""Fingerprints a user's function: its own code, and the constants and helpers that it uses.

A module's names are followed through its source, so a counter that has moved or a path that differs between
machines changes nothing. What has no source, such as a closure's variables, counts by its value.
"""

import ast
import dataclasses
import inspect
import linecache
import os
import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from copy import copy
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import partial
from pathlib import Path, PurePath
from types import FunctionType, MappingProxyType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from nofluke.core.data import digest
from nofluke.core.secret_names import looks_random
from nofluke.core.secrets import is_secret_name, redact
from nofluke.files.python import syntax
from nofluke.files.python.imports import file_of
from nofluke.files.python.syntax import Imported, Module
from nofluke.files.sources import is_own

_DEEPEST = 12  # Values nested deeper than this count by their type.
_READS_A_FILE = {"open", "read_text", "read_bytes"}
_PLAIN = bool | float | complex | bytes | range | Decimal | Fraction | date | time | timedelta


class Dependencies(NamedTuple):
    fingerprint: str
    words: set[str]  # Every name and attribute that the code mentions.


def dependencies_of(function: Any) -> Dependencies:
    walk = _Walk(function)
    walk.parts.append(walk.value(function))
    walk.finish()
    return Dependencies(digest(walk.parts), walk.words)


class _Source(NamedTuple):
    path: Path
    module: Module
    values: Mapping[str, Any]  # Its globals, if it has been imported.


class _Walk:
    """One traversal from a function to all that it uses. `parts` collects the data that is hashed."""

    def __init__(self, start: Any) -> None:
        self.parts: list[Any] = []
        self.words: set[str] = set()
        self._waiting: deque[Callable[[], None]] = deque()
        self._seen: set[Any] = set()
        self._open: set[int] = set()  # The values that are being described, as one may hold itself.
        self._members: list[tuple[_Source, ast.stmt]] = []  # Of classes, until something mentions them.
        self._modules: dict[Path, Module] = {}
        # A check that is installed, such as a plugin's, is followed through its own package.
        start = inspect.unwrap(start.func if isinstance(start, partial) else start)
        package = str(getattr(start, "__module__", None)).partition(".")[0]
        home = None if package in (*sys.stdlib_module_names, "nofluke") else file_of(sys.modules.get(package))
        self._home = home and (home.parent if home.stem == "__init__" else home)

    def finish(self) -> None:
        """Follow everything that is queued, including each class member that the code so far mentions."""
        while True:
            while self._waiting:
                self._waiting.popleft()()
            members, self._members = self._members, []
            for source, member in members:
                if "getattr" in self.words or self.words & syntax.names_bound_by(member):
                    self._waiting.append(partial(self._add, source, member))
                else:
                    self._members.append((source, member))
            if not self._waiting:
                return

    def value(self, value: Any) -> Any:
        """Describe a value as JSON data, and follow the code that it leads to."""
        if value is None:
            return None
        if isinstance(value, Enum):
            return [self.value(type(value)), value.name]
        if isinstance(value, PurePath) or _is_path_in_project(value):
            return ["path", PurePath(value).name]  # The rest depends on where the project is checked out.
        if isinstance(value, str):
            return value.replace("\r\n", "\n")
        if isinstance(value, int) and not isinstance(value, bool):
            return [hex(value)]
        if isinstance(value, _PLAIN):
            return [str(value)]
        if id(value) in self._open or len(self._open) > _DEEPEST:
            return [type(value).__name__]
        self._open.add(id(value))
        try:
            return self._composite(value)
        finally:
            self._open.discard(id(value))

    def _composite(self, value: Any) -> Any:
        if isinstance(value, re.Pattern):
            return ["pattern", self.value(value.pattern), value.flags]
        value = vars(value) if isinstance(value, SimpleNamespace) else value
        if isinstance(value, dict | MappingProxyType):
            return ["dict", *([self.value(key), self._named(key, item)] for key, item in list(value.items()))]
        if isinstance(value, list | tuple):
            return ["list", *map(self.value, value)]
        if isinstance(value, set | frozenset):
            return ["set", *sorted(dependencies_of(item).fingerprint for item in value)]
        if isinstance(value, partial):
            return ["partial", *map(self.value, (value.func, value.args, value.keywords))]
        if inspect.ismethod(value):
            return ["method", self.value(value.__func__), self.value(value.__self__)]
        if isinstance(value, FunctionType) and self._follows(value.__code__.co_filename):
            return self._function(value)
        if isinstance(value, ModuleType):
            return ["module", value.__name__]
        if (inner := inspect.getattr_static(value, "__wrapped__", None)) and inspect.isroutine(inner):
            return self.value(inner)
        if inspect.isclass(value):
            return self._class(value)
        if inspect.isroutine(value):
            return ["function", value.__name__]
        return self._instance(value)

    def _named(self, name: Any, value: Any) -> Any:
        """Describe a named value. An API key differs between machines, and is no part of the code."""
        is_named_so = isinstance(name, str) and isinstance(value, str) and is_secret_name(name)
        is_key = is_named_so and (redact(value) != value or looks_random(value))
        return None if is_key else self.value(value)

    def _function(self, function: FunctionType) -> Any:
        code = function.__code__
        source = self._source(Path(code.co_filename), function.__globals__)
        node, around = source.module.function_of(code) or (None, None)
        given: dict[str, Any] = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # It has no value yet.
                given[name] = cell.cell_contents
        shape: Any = function.__qualname__
        if node is None or node is not around:  # Its defaults may come from variables that are gone.
            names = reversed(code.co_varnames[: code.co_argcount])
            given |= dict(zip(names, reversed(function.__defaults__ or ()), strict=False))
            given |= function.__kwdefaults__ or {}
        if node is not None and around is not None:
            bare = copy(node)
            if not isinstance(bare, ast.Lambda):
                bare.name = ""  # Renaming a check does not make it another one.
            if node is not around:
                bare.args = copy(node.args)
                bare.args.defaults, bare.args.kw_defaults = [], []
            shape = syntax.outline(bare)
            self._follow(source, bare, code.co_freevars)
            given = {name: value for name, value in given.items() if name not in syntax.state_in(around)}
        return [shape, *([name, self._named(name, given[name])] for name in sorted(given))]

    def _class(self, cls: type) -> Any:
        module = sys.modules.get(cls.__module__)
        if (path := file_of(module)) is None or not self._follows(str(path)):
            return ["library"]  # Libraries rename and move their classes between versions.
        source = self._source(path, vars(module))
        if cls.__qualname__ in source.module.bindings:
            self._waiting.append(partial(self._name, source, cls.__qualname__, ()))
            return ["class", cls.__name__]
        members = [(name, member) for name, member in vars(cls).items() if not name.startswith("_")]
        members += [(name, vars(cls)[name]) for name in ("__init__", "__call__") if name in vars(cls)]
        return ["class", cls.__name__, *([name, self._named(name, member)] for name, member in members)]

    def _instance(self, value: Any) -> Any:
        """Describe an object by its class and its attributes, except those that its methods change."""
        kind = self.value(type(value))
        if kind == ["library"]:
            return kind
        fields = dict(getattr(value, "__dict__", {}))
        if dataclasses.is_dataclass(value):
            fields |= {one.name: getattr(value, one.name, None) for one in dataclasses.fields(value)}
        state: set[str] = set()
        for cls in type(value).__mro__:
            for name, member in vars(cls).items():
                if callable(member) and isinstance(method := inspect.unwrap(member), FunctionType):
                    state |= self._state_around(method)
                elif hasattr(member, "attrname"):  # A cached property, which is there only once it is used.
                    state.add(name)
        return [kind, *([name, self._named(name, fields[name])] for name in sorted(fields.keys() - state))]

    def _state_around(self, method: FunctionType) -> set[str]:
        if not self._follows(method.__code__.co_filename):
            return set()
        found = self._source(Path(method.__code__.co_filename), {}).module.function_of(method.__code__)
        return syntax.state_in(found[1]) if found else set()

    def _follows(self, file: str) -> bool:
        if file.startswith("<frozen"):
            return False
        return is_own(file) or (self._home is not None and Path(file).resolve().is_relative_to(self._home))

    def _source(self, path: Path, values: Mapping[str, Any]) -> _Source:
        if path not in self._modules:
            try:
                text: str | bytes = path.read_bytes()
            except OSError:  # A notebook's cell, or no source at all.
                text = "".join(linecache.getlines(str(path)))
            self._modules[path] = syntax.parse_module(text)
        return _Source(path, self._modules[path], values)

    def _follow(self, source: _Source, node: ast.AST, local: Iterable[str] = ()) -> None:
        """Queue every outside name that `node` uses."""
        self.words |= syntax.words_in(node)
        for name, attributes in syntax.uses(node, dict.fromkeys(local)):
            step = self._name if isinstance(name, str) else self._import
            self._waiting.append(partial(step, source, name, attributes))  # type: ignore[arg-type]

    def _is_new(self, *key: Any) -> bool:
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new

    def _name(self, source: _Source, name: str, attributes: tuple[str, ...]) -> None:
        """Add the statements that define a module-level name."""
        if not self._is_new(source.path, name, attributes):
            return
        self.words.update(attributes)
        bindings = source.module.bindings.get(name, [])
        for binding in bindings:
            if isinstance(binding, Imported):
                self._import(source, binding, attributes)
            elif self._is_new(binding):
                self._add(source, binding)
        if any(self._reads_a_file(source, one) for one in bindings) and name in source.values:
            self.parts.append(self._named(name, source.values[name]))
        if bindings:
            return
        for star in source.module.stars:
            if self._file_of(source, star):
                self._import(source, star._replace(path=(name,)), attributes)
        if not source.path.is_file() and name in source.values and not name.startswith("__"):
            self.parts.append(self._named(name, source.values[name]))  # From another cell of a notebook.

    def _reads_a_file(self, source: _Source, binding: ast.stmt | Imported) -> bool:
        """Tell whether a constant is loaded from a file, by its own statement or by a helper beside it."""
        if isinstance(binding, Imported | syntax.Definition):
            return False
        words = syntax.words_in(binding)
        helpers = [one for word in words for one in source.module.bindings.get(word, ())]
        words = words.union(*(syntax.words_in(one) for one in helpers if isinstance(one, ast.FunctionDef)))
        return bool(words & _READS_A_FILE)

    def _add(self, source: _Source, statement: ast.stmt) -> None:
        """Add a top-level statement. A plain class's methods wait until something mentions them."""
        # The agent may be a method of the same class. A base class may call any method, so then all count.
        if isinstance(statement, ast.ClassDef) and not statement.bases:
            members, statement = statement.body, copy(statement)
            statement.body = [member for member in members if _always_counts(member)]
            self._members += [(source, member) for member in members if not _always_counts(member)]
        self.parts.append(syntax.outline(statement))
        self._follow(source, statement)

    def _import(self, source: _Source, imported: Imported, attributes: tuple[str, ...]) -> None:
        """Follow an import into the user's own module. A library counts only by its name."""
        path, names = self._file_of(source, imported), (*imported.path, *attributes)
        while path and names and path.name == "__init__.py" and (inner := _module_at(path.parent / names[0])):
            if self._source(path, {}).module.bindings.get(names[0]) and self._is_new(path, "own", names):
                self._waiting.append(partial(self._name, self._loaded(path), names[0], names[1:]))
            path, names = inner, names[1:]
        if path is None:
            if self._is_new(imported):
                self.parts.append([imported.module, *imported.path])
            return
        other = self._loaded(path)
        for name in names[:1] or list(other.module.bindings):  # A module that is passed around counts whole.
            self._waiting.append(partial(self._name, other, name, names[1:]))

    def _loaded(self, path: Path) -> _Source:
        """Return a module's source, with its values if it has been imported."""
        name = path.parent.name if path.stem == "__init__" else path.stem
        alike = (module for key, module in list(sys.modules.items()) if name in key)
        module = next((module for module in alike if file_of(module) == path.resolve()), None)
        return self._source(path, vars(module) if module else {})

    def _file_of(self, source: _Source, imported: Imported) -> Path | None:
        """Find the user's file that an import names, without importing it. A library's has none."""
        parts = imported.module.split(".") if imported.module else []
        if imported.level:
            folders = list(source.path.absolute().parents)[imported.level - 1 : imported.level]
        else:
            folders = [Path(entry).absolute() for entry in sys.path if is_own(Path(entry).absolute())]
            # Another suite's folder, with modules of the same names, may have come first on the path since.
            around = [folder for folder in source.path.absolute().parents if folder in folders]
            folders = [*around, *folders]
            if top := file_of(sys.modules.get(parts[0])):
                folders.append(top.parent.parent if top.stem == "__init__" else top.parent)
        found = [path for folder in folders if (path := _module_at(folder.joinpath(*parts)))]
        found = [path for path in found if self._follows(str(path))]
        # A bare folder is a package only if no module has its name.
        is_bare = not imported.level and file_of(sys.modules.get(imported.module)) is not None
        return next((path for path in found if path.is_file()), None if is_bare else next(iter(found), None))


def _is_path_in_project(value: Any) -> bool:
    if not isinstance(value, str) or not os.path.isabs(value):  # noqa: PTH117
        return False
    return any(len(entry) > 1 and is_own(entry) and value.startswith(entry + os.sep) for entry in sys.path)


def _module_at(stem: Path) -> Path | None:
    """Return the file of the module or package at `stem`. A package need not have its __init__.py."""
    package, module = stem / "__init__.py", stem.with_name(f"{stem.name}.py")
    if module.is_file() and not package.is_file():
        return module
    return package if stem.is_dir() else None


def _always_counts(member: ast.stmt) -> bool:
    """Tell whether a class member is used without being mentioned, like a special method or a field."""
    names = syntax.names_bound_by(member)
    return isinstance(member, ast.AnnAssign) or not names or any(name.startswith("__") for name in names)
