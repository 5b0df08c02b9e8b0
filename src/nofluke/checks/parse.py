"""Reading a check as the user wrote it, in YAML or Python, into a template."""

import dataclasses
import inspect
from collections.abc import Mapping
from functools import cache
from typing import Any

from nofluke import checks
from nofluke.checks.base import Check, OutputCheck, key_of, negated, subclass_with_key
from nofluke.checks.baseline import select_in_baseline
from nofluke.checks.code import Python, adapter_for
from nofluke.checks.logic import CheckGroup
from nofluke.core.config import field_names, given, refuse_unknown_keys
from nofluke.core.data import quoted, to_data
from nofluke.core.errors import NoflukeError, placed, suggest
from nofluke.core.located import Located, like, place_of, rekeyed
from nofluke.core.parts import Template
from nofluke.core.protocols import Grader
from nofluke.core.references import Reference, with_references
from nofluke.files.python.plugins import plugin_class, plugins

# The built-in checks, by their YAML key.
CLASSES: dict[str, type[Check]] = {
    cls.key: cls
    for cls in vars(checks).values()
    if isinstance(cls, type) and issubclass(cls, Check) and not inspect.isabstract(cls)
}
_COMMON = field_names(OutputCheck)  # The options that stand beside a check's key.
_LITERAL = ("name", "at", "extract")  # `$.items` is a path here, not a reference.
_OF_WHOLE_TRIAL = ("max_steps", "max_seconds", "max_cost", "max_tokens", "file_exists", "command")


def parse_check(written: Any, place: str | None, inherited: Mapping[str, Any] = {}) -> Template[Grader]:
    """Return the template of a check. `inherited` has the options of the groups that it is inside."""
    place = place_of(written) or place
    with placed(place):
        cls, fields = _from_mapping(written) if isinstance(written, dict) else _from_object(written)
        if issubclass(cls, CheckGroup):
            return _parse_group(cls, fields, place, inherited)
        refuse_unknown_keys(cls, fields)
        from_group = {key: value for key, value in inherited.items() if key in field_names(cls)}
        if "turn" in from_group:
            from_group["turn"] = with_references(from_group["turn"], place)
        scanned = with_references(like(fields, {k: v for k, v in fields.items() if k not in _LITERAL}), place)
        if not cls._narrows:  # Its `turn` is a field of its own.
            from_group.pop("turn", None)
        template: Template[Grader]
        template = Template(cls, like(fields, select_in_baseline({**from_group, **fields, **scanned})), place)
        if turn_of(template) is not None:
            _refuse_turn(template)
        return template


def turn_of(check: Template[Grader]) -> Any:
    """Return the `turn` that narrows a check, as it was written, or None."""
    return check.fields.get("turn") if getattr(check.cls, "_narrows", False) else None


def _refuse_turn(check: Template[Grader]) -> None:
    """Refuse `turn` on a check of something that is known only for the trial as a whole."""
    other = check.fields.get("pairwise")
    if "baseline" in check.roots or (isinstance(other, dict) and list(other) == ["variant"]):
        raise NoflukeError("a check against a baseline or a variant cannot have `turn`", "remove `turn`")
    if check.cls.key.removeprefix("not_") in _OF_WHOLE_TRIAL:
        raise NoflukeError(f"{check.cls.key} is about the whole trial, so it cannot have `turn`", "remove it")


def _parse_group(
    cls: type[CheckGroup], fields: dict[str, Any], place: str | None, inherited: Mapping[str, Any]
) -> Template[Grader]:
    # A group looks at nothing itself, so its `at` and the like go to the checks inside it.
    own = set(field_names(cls)) - {"turn"}
    shared = {key: fields.pop(key) for key in list(fields) if key in _COMMON and key not in own}
    inner = fields["checks"]
    if not isinstance(inner, list | tuple):
        raise NoflukeError(f"{cls.key} needs a list of checks", "start each one with a dash")
    fields["checks"] = [
        parse_check(check, place_of(inner, [index]) or place, {**inherited, **shared})
        for index, check in enumerate(inner)
    ]
    return Template(cls, fields, place)


def written_form(template: Template[Grader]) -> dict[str, Any]:
    """Return JSON data that `parse_check` reads as the same check, unless it holds Python objects."""

    def as_data(value: Any) -> Any:
        if isinstance(value, Template):
            return written_form(value)
        if isinstance(value, dict):
            return {key: as_data(item) for key, item in value.items()}
        if isinstance(value, list):
            return [as_data(item) for item in value]
        if isinstance(value, str) and value.startswith("$"):
            return f"${value}"
        return str(value) if isinstance(value, Reference) else to_data(value, lenient=True)

    cls, fields = template.cls, template.fields
    data = {key: value if key in _LITERAL else as_data(value) for key, value in fields.items()}
    return {cls.key: data} if getattr(cls, "spreads", False) else {cls.key: data.pop(cls.main, True), **data}


@cache
def check_named(key: str) -> type[Check] | None:
    """Return the built-in or plugin check that has this YAML key. Only that plugin is imported."""
    if key in CLASSES:
        return CLASSES[key]
    if key in plugins("checks"):
        cls = plugin_class("checks", key)
        if not issubclass(cls, Check):
            return adapter_for(cls, key)
        _require_dataclass(cls)
        return subclass_with_key(cls, key, name=cls.__name__)
    if key.removeprefix("not_") in plugins("checks") and (positive := check_named(key.removeprefix("not_"))):
        return negated(positive)
    return None


def plugin_keys() -> list[str]:
    return [prefix + name for name in plugins("checks") for prefix in ("", "not_")]


def _from_object(written: Any) -> tuple[type[Check], dict[str, Any]]:
    """Return the class and the fields of a check that was made in Python."""
    if isinstance(written, type) and hasattr(written, "grade"):
        raise NoflukeError(f"{written.__name__} is a class, not a check", f"write {written.__name__}(...)")
    if isinstance(written, Check):
        _require_dataclass(type(written))
        return type(written), given(written)
    if callable(written):
        return Python, {"function": written}
    if hasattr(written, "grade"):
        cls = type(written)
        if not dataclasses.is_dataclass(cls):
            raise NoflukeError(f"{cls.__name__} is not a dataclass", "put @dataclass above the class")
        settings = {one.name: getattr(written, one.name) for one in dataclasses.fields(cls) if one.init}
        return adapter_for(cls, key_of(cls)), {"settings": settings}
    is_flag = written in ("is_json", "no_tool_errors")
    fix = f"write `{written}: true`" if is_flag else "write it as `contains: TEXT`"
    raise NoflukeError(f"a check is a mapping, but this is {quoted(written, 60)}", fix)


def _require_dataclass(cls: type) -> None:
    """A check is rebuilt from its fields for each case, so any other state would be lost."""
    has_state = "__init__" in vars(cls) or inspect.get_annotations(cls)
    if has_state and "__dataclass_fields__" not in vars(cls):
        raise NoflukeError(f"{cls.__name__} is not a dataclass", "put @dataclass above the class")


def _from_mapping(written: dict[str, Any]) -> tuple[type[Check], dict[str, Any]]:
    """Return the class and the fields of a check that is written as in YAML."""
    cls = check_named(_key_in(written))
    assert cls is not None
    value = written[cls.key]
    if cls.main in written and cls.main != cls.key:
        problem = f"`{cls.main}` does not belong beside `{cls.key}`"
        raise NoflukeError(problem, "remove it", place_of(written, [cls.main]))
    if not cls.main:
        if value not in (True, {}):
            raise NoflukeError(f"`{cls.key}` takes no value", f"write `{cls.key}: true`")
        value = {}
    elif not (cls.spreads and isinstance(value, dict)):
        return cls, rekeyed(written, {cls.key: cls.main})
    if twice := sorted(value.keys() & written.keys()):
        raise NoflukeError(f"`{twice[0]}` is given twice", "keep one", place_of(written, [twice[0]]))
    fields = like(written, {key: item for key, item in {**written, **value}.items() if key != cls.key})
    if isinstance(written, Located) and isinstance(value, Located):
        fields.lines, fields.typed = {**written.lines, **value.lines}, {**written.typed, **value.typed}
    return cls, fields


def _key_in(written: dict[str, Any]) -> str:
    """Return the one key of the mapping that names a check."""
    # Listing the plugins takes time, so it is done only if no built-in check is named.
    keys = [key for key in written if key in CLASSES] or [key for key in written if key in plugin_keys()]
    if len(keys) > 1:
        fix = "make them two checks, each with its own dash"
        problem = f"one check has both `{keys[0]}` and `{keys[1]}`"
        raise NoflukeError(problem, fix, place_of(written, [keys[1]]))
    if keys:
        return keys[0]
    for key in written:
        if key not in _COMMON:
            respelt = str(key).replace("-", "_")
            is_negated = respelt.startswith("not")
            known = [name for name in [*plugin_keys(), *CLASSES] if name.startswith("not_") == is_negated]
            fix = suggest(respelt, known)
            raise NoflukeError(f"no check is named {key!r}", fix, place_of(written, [key]))
    raise NoflukeError("this check does not say what to check", "add a key such as `contains:` or `equals:`")
