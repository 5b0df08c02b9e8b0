"""A check as the user wrote it, in YAML or Python, to a template."""

from collections.abc import Mapping
from typing import Any

from nofluke import checks
from nofluke.checks.base import Check, OutputCheck
from nofluke.checks.baseline import narrowing_baseline
from nofluke.checks.logic import Group
from nofluke.core.config import field_names, given, refuse_unknown_keys
from nofluke.core.data import quoted, to_data
from nofluke.core.errors import NoflukeError, placed, suggest
from nofluke.core.located import Located, like, place_of, rekeyed
from nofluke.core.parts import Template
from nofluke.core.protocols import Grader
from nofluke.core.references import Reference, with_references

CLASSES: dict[str, type[Check]] = {
    cls.key: cls for cls in (getattr(checks, name) for name in checks.__all__) if issubclass(cls, Check)
}
_MODIFIERS = field_names(OutputCheck)
_LITERAL = ("name", "at", "extract")  # `$.items` is a path here, not a reference.


def parse_check(written: Any, place: str | None, inherited: Mapping[str, Any] = {}) -> Template[Grader]:
    place = place_of(written) or place
    with placed(place):
        cls, fields = _class_and_fields(written)
        if not issubclass(cls, Group):
            passed_down = {key: value for key, value in inherited.items() if key in field_names(cls)}
            refuse_unknown_keys(cls, fields)
            scanned = with_references(
                like(fields, {k: v for k, v in fields.items() if k not in _LITERAL}), place
            )
            return Template(
                cls, like(fields, narrowing_baseline({**passed_down, **fields, **scanned})), place
            )
        # A group looks at nothing itself, so its `at` and the like go to the checks inside it.
        shared = {
            key: fields.pop(key) for key in list(fields) if key in _MODIFIERS and key not in field_names(cls)
        }
        inner = fields["checks"]
        if not isinstance(inner, list | tuple):
            raise NoflukeError(f"{cls.key} needs a list of checks", "start each one with a dash")
        fields["checks"] = [
            parse_check(check, place_of(inner, [index]) or place, {**inherited, **shared})
            for index, check in enumerate(inner)
        ]
        return Template(cls, fields, place)


def written_form(template: Template[Grader]) -> dict[str, Any]:
    """JSON data that `parse_check` reads as the same check, unless it holds a function."""

    def plain(value: Any) -> Any:
        if isinstance(value, Template):
            return written_form(value)
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list):
            return [plain(item) for item in value]
        if isinstance(value, str) and value.startswith("$"):
            return f"${value}"
        return str(value) if isinstance(value, Reference) else to_data(value, lenient=True)

    cls, fields = template.cls, template.fields
    data = {key: value if key in _LITERAL else plain(value) for key, value in fields.items()}
    return {cls.key: data} if getattr(cls, "spreads", False) else {cls.key: data.pop(cls.main), **data}


def _class_and_fields(written: Any) -> tuple[type[Check], dict[str, Any]]:
    if isinstance(written, Check):
        return type(written), given(written)
    if isinstance(written, type) and issubclass(written, Check):
        raise NoflukeError(f"{written.__name__} is a class, not a check", f"write {written.__name__}(...)")
    if callable(written):
        return checks.Python, {"function": written}
    if not isinstance(written, dict):
        fix = (
            f"write `{written}: true`"
            if written in ("is_json", "no_tool_errors")
            else "write it as `contains: TEXT`"
        )
        raise NoflukeError(f"a check is a mapping, but this is {quoted(written, 60)}", fix)
    classes = CLASSES if written.keys() & CLASSES.keys() else _with_plugins()
    cls = classes[_key_of(written, classes)]
    value = written[cls.key]
    if cls.main in written and cls.main != cls.key:
        raise NoflukeError(
            f"`{cls.main}` does not belong beside `{cls.key}`", "remove it", place_of(written, [cls.main])
        )
    if not (cls.spreads and isinstance(value, dict)):
        return cls, rekeyed(written, {cls.key: cls.main})
    if twice := sorted(value.keys() & written.keys()):
        raise NoflukeError(f"`{twice[0]}` is given twice", "keep one", place_of(written, [twice[0]]))
    fields = like(written, {key: item for key, item in {**written, **value}.items() if key != cls.key})
    if isinstance(written, Located) and isinstance(value, Located):
        fields.lines, fields.typed = {**written.lines, **value.lines}, {**written.typed, **value.typed}
    return cls, fields


def _with_plugins() -> dict[str, type[Check]]:
    from nofluke.checks.plugin import plugin_checks

    return plugin_checks() | CLASSES


def _key_of(written: dict[str, Any], classes: dict[str, type[Check]]) -> str:
    keys = [key for key in written if key in classes]
    if len(keys) > 1:
        problem = f"one check has both `{keys[0]}` and `{keys[1]}`"
        raise NoflukeError(
            problem, "make them two checks, each with its own dash", place_of(written, [keys[1]])
        )
    if keys:
        return keys[0]
    for key in written:
        if key not in _MODIFIERS:
            respelt = str(key).replace("-", "_")
            known = [name for name in classes if name.startswith("not_") == respelt.startswith("not")]
            raise NoflukeError(
                f"no check is named {key!r}", suggest(respelt, known or classes), place_of(written, [key])
            )
    raise NoflukeError("this check does not say what to check", "add a key such as `contains:` or `equals:`")
