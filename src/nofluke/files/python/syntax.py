"""Analyses Python source: what each statement binds and uses, and its form without comments or layout."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
Attributes = tuple[str, ...]
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp

_NOT_BEHAVIOUR = {"ctx", "kind", "type_comment", "returns", "simple", "is_lazy"}
_MUTATORS = {"append", "appendleft", "extend", "insert", "add", "update", "setdefault", "pop", "popleft"}
_MUTATORS |= {"popitem", "remove", "discard", "clear", "sort", "reverse"}


class Imported(NamedTuple):
    """What an import statement binds one name to."""

    module: str
    level: int  # How many dots it starts with.
    path: tuple[str, ...]  # The name within the module, if it is a `from` import.


@dataclass
class Module:
    # For each name, the top-level statements that bind it or change its value, in order.
    bindings: dict[str, list[ast.stmt | Imported]] = field(default_factory=dict)
    stars: list[Imported] = field(default_factory=list)
    # By first line, each with the top-level statement that it stands in.
    functions: dict[int, list[tuple[Function, ast.stmt]]] = field(default_factory=dict)

    def function_of(self, code: CodeType) -> tuple[Function, ast.stmt] | None:
        """Find the function that `code` was compiled from. One line may hold several lambdas."""
        spans = [span for span in code.co_positions() if None not in span and span[2:] != (0, 0)]

        def fit(node: Function) -> tuple[int, int]:
            body = node.body if isinstance(node, ast.Lambda) else node
            start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
            inside = sum(start <= (span[0], span[2]) and (span[1], span[3]) <= end for span in spans)
            return inside, node.col_offset

        on_line = self.functions.get(code.co_firstlineno, [])
        alike = [found for found in on_line if getattr(found[0], "name", "<lambda>") == code.co_name]
        return max(alike, key=lambda found: fit(found[0]), default=None)


@lru_cache(maxsize=256)
def parse_module(source: str | bytes) -> Module:
    """Index a module's source. One that does not parse is empty."""
    module = Module()
    try:
        statements = ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError):
        return module
    changed_by = {one.name: _changed_in(one) for one in statements if isinstance(one, ast.FunctionDef)}
    for statement in statements:
        for node in ast.walk(statement):
            if isinstance(node, Function):
                first = min(one.lineno for one in (node, *getattr(node, "decorator_list", ())))
                module.functions.setdefault(first, []).append((node, statement))
        if isinstance(statement, ast.If) and _is_script_guard(statement.test):
            continue
        nodes = list(_in_scope(statement))
        for name, imported in _imports(nodes):
            (module.stars if name == "*" else module.bindings.setdefault(name, [])).append(imported)
        # A decorator or a call may add to a registry.
        calls = [one.value for one in nodes if isinstance(one, ast.Expr) and isinstance(one.value, ast.Call)]
        called = [*getattr(statement, "decorator_list", ()), *calls]
        changed = {name for call in called for name in changed_by.get(_root(call), ())}
        for name in _bound(nodes) | _mutated(nodes) | changed:
            module.bindings.setdefault(name, []).append(statement)
    return module


def outline(node: Any) -> Any:
    """Return a syntax tree as JSON data that is the same in every version of Python.

    Layout, comments, docstrings and the type hints of functions are left out.
    """
    if isinstance(node, list):
        return [outline(item) for item in node if not _is_idle(item)]
    if isinstance(node, ast.Constant):
        return ascii(node.value) if type(node.value) is not int else hex(node.value)
    if isinstance(node, ast.arg):
        return node.arg
    if isinstance(node, ast.JoinedStr):  # Versions split the text of an f-string in different places.
        parts: list[Any] = [""]
        for part in node.values:
            if isinstance(part, ast.Constant):
                parts[-1] += part.value
            else:
                parts += [outline(part), ""]
        return {"f-string": parts}
    if not isinstance(node, ast.AST):
        return node
    fields = {name: outline(value) for name, value in ast.iter_fields(node) if name not in _NOT_BEHAVIOUR}
    # Later versions add fields, which are empty in code that earlier ones can run.
    return {type(node).__name__: {name: value for name, value in fields.items() if value}}


def uses(node: ast.AST, local: dict[str, Imported | None]) -> Iterator[tuple[str | Imported, Attributes]]:
    """Yield each name that `node` imports or reads from outside itself, with the attributes that follow it.

    `local` has the names of the functions around it.
    """
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    if isinstance(node, ast.Name):
        if isinstance(node.ctx, ast.Load) and (name := local.get(node.id, node.id)):
            yield name, tuple(attributes)
    elif isinstance(node, Function):
        for outer in _outer_parts(node):
            yield from uses(outer, local)
        inner = local | _locals_of(node)
        for statement in _body(node):
            yield from uses(statement, inner)
    elif isinstance(node, _Comprehension):
        yield from uses(node.generators[0].iter, local)
        targets = _bound([part for loop in node.generators for part in ast.walk(loop.target)])
        for child in ast.iter_child_nodes(node):
            yield from uses(child, local | dict.fromkeys(targets))
    else:
        for child in ast.iter_child_nodes(node):
            yield from uses(child, local)


def words_in(node: ast.AST) -> set[str]:
    """Return every name and attribute that `node` mentions."""
    return {
        part.id if isinstance(part, ast.Name) else part.attr
        for part in ast.walk(node)
        if isinstance(part, ast.Name | ast.Attribute)
    }


def names_bound_by(statement: ast.stmt) -> set[str]:
    return _bound(list(_in_scope(statement)))


@lru_cache(maxsize=256)
def state_in(statement: ast.stmt) -> set[str]:
    """Return the variables and attributes that change as the inner functions of `statement` are called."""
    state: set[str] = set()
    for function in ast.walk(statement):
        is_inner = isinstance(function, Function) and function is not statement
        if is_inner and getattr(function, "name", "") not in ("__init__", "__post_init__"):
            nodes = list(ast.walk(function))
            state.update(name for node in nodes if isinstance(node, ast.Nonlocal) for name in node.names)
            for target in _mutated_parts(nodes):
                state |= words_in(_without_subscripts(target))
    return state


def _without_subscripts(node: ast.expr) -> ast.expr:
    return _without_subscripts(node.value) if isinstance(node, ast.Subscript) else node


def _is_idle(node: Any) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _is_script_guard(test: ast.expr) -> bool:
    return ast.unparse(test) in ("__name__ == '__main__'", "'__main__' == __name__")


def _body(function: Function) -> list[Any]:
    return [function.body] if isinstance(function, ast.Lambda) else function.body


def _outer_parts(function: Function) -> list[ast.expr]:
    """Return the parts of a function that run where it is defined."""
    defaults = [*function.args.defaults, *filter(None, function.args.kw_defaults)]
    return [*getattr(function, "decorator_list", ()), *defaults]


def _in_scope(node: ast.AST) -> Iterator[ast.AST]:
    """Walk `node`, without entering the functions, classes and loop variables that have their own names."""
    yield node
    if not isinstance(node, Function | ast.ClassDef):
        for child in ast.iter_child_nodes(node):
            if not (isinstance(node, ast.comprehension) and child is node.target):
                yield from _in_scope(child)


def _locals_of(function: Function) -> dict[str, Imported | None]:
    nodes = [node for statement in _body(function) for node in _in_scope(statement)]
    arguments = {node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)}
    shared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    return dict.fromkeys((arguments | _bound(nodes)) - shared) | dict(_imports(nodes))


def _changed_in(function: ast.FunctionDef) -> set[str]:
    """Return the module's names whose values a call of `function` changes."""
    nodes = [node for statement in function.body for node in _in_scope(statement)]
    for inner in [node for node in nodes if isinstance(node, ast.FunctionDef)]:
        # As in `@rule("name")`, where the inner function is given the decorated one, and hands it back.
        taken = [argument.arg for argument in inner.args.args]
        if isinstance(last := inner.body[-1], ast.Return) and [getattr(last.value, "id", None)] == taken:
            nodes += [node for statement in inner.body for node in _in_scope(statement)]
    return (_bound(nodes) | _mutated(nodes)) - _locals_of(function).keys()


def _imports(nodes: list[ast.AST]) -> Iterator[tuple[str, Imported]]:
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                module = alias.name if alias.asname else alias.name.partition(".")[0]
                yield alias.asname or module, Imported(module, 0, ())
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                path = () if alias.name == "*" else (alias.name,)
                yield alias.asname or alias.name, Imported(node.module or "", node.level, path)


def _bound(nodes: list[ast.AST]) -> set[str]:
    names = set()
    for node in nodes:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, Definition | ast.ExceptHandler | ast.MatchAs | ast.MatchStar) and node.name:
            names.add(node.name)
    return names


def _mutated(nodes: list[ast.AST]) -> set[str]:
    return {_root(part) for part in _mutated_parts(nodes)} - {""}


def _mutated_parts(nodes: list[ast.AST]) -> Iterator[ast.expr]:
    for node in nodes:
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            yield node
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", None) in _MUTATORS:
            yield node.func.value  # type: ignore[attr-defined]


def _root(node: ast.AST) -> str:
    """Return the name that an expression such as `a.b[0].c()` starts with."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""
