"""The JSON Schema of suite files, for editors. It accepts every suite that loads, and some that do not."""

import dataclasses
import inspect
from typing import Any, get_type_hints

from pydantic import TypeAdapter

from nofluke.agents.judge_model import JudgeModel
from nofluke.agents.kinds import all_kinds
from nofluke.agents.user_model import UserModel
from nofluke.checks.logic import CheckGroup
from nofluke.checks.parse import CLASSES, plugin_keys
from nofluke.core.case import Case
from nofluke.core.config import Config
from nofluke.core.suite import Suite
from nofluke.files.python.plugins import plugins
from nofluke.loading.case_files import CaseFile
from nofluke.loading.users import UserOptions

JsonSchema = dict[str, Any]

_CHECKS: JsonSchema = {"type": "array", "items": {"$ref": "#/definitions/check"}}
_AGENT: JsonSchema = {"$ref": "#/definitions/agent"}
_REFERENCE = {"type": "string", "pattern": r"\$"}  # `$expected`, or `${NAME}` within text.


def suite_schema() -> JsonSchema:
    case, case_file = (_object(_fields(cls) | {"checks": _CHECKS}) for cls in (Case, CaseFile))
    judge = _fields(JudgeModel, references=True)
    judge |= {"agent": _AGENT, "prompt": {}, "calibration": {"type": "string"}, "files": {"type": "boolean"}}
    user = _fields(UserModel, references=True) | _fields(UserOptions) | {"agent": _AGENT}
    suite: dict[str, JsonSchema] = _fields(Suite) | {
        "agent": _AGENT,
        "judge": {"anyOf": [_object(judge), {"type": ["string", "null"]}]},
        "user": {"anyOf": [_object(user), {"type": "null"}]},
        "checks": _CHECKS,
        "cases": {"type": "array", "items": {"if": {"required": ["file"]}, "then": case_file, "else": case}},
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A nofluke suite",
        **_object(suite),
        "required": ["agent"],
        "definitions": {"agent": _agent(), "check": _check()},
    }


def _object(properties: dict[str, JsonSchema]) -> JsonSchema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _agent() -> JsonSchema:
    kinds = [
        {**_object(_fields(cls, references=True)), "required": [cls.key], "description": _summary(cls)}
        for cls in all_kinds()
    ]
    added = [{"type": "object", "required": [name]} for name in plugins("agents")]
    return {"anyOf": [*kinds, *added, {"type": "string"}]}


def _check() -> JsonSchema:
    keys: dict[str, JsonSchema] = {key: {} for key in plugin_keys()}
    beside: dict[str, JsonSchema] = {}
    for key, cls in CLASSES.items():
        fields = _fields(cls, references=True)
        value = _CHECKS if issubclass(cls, CheckGroup) else fields.get(cls.main, {})
        if cls.spreads:
            value = {"if": {"type": "object"}, "then": _object(fields), "else": value}
        keys[key] = {**value, "description": _summary(cls)}
        for name in fields.keys() - {cls.main}:
            # An option that two checks type differently accepts anything.
            beside[name] = fields[name] if beside.get(name, fields[name]) == fields[name] else {}
    return {**_object(dict(sorted(beside.items())) | keys), "oneOf": [{"required": [key]} for key in keys]}


def _summary(cls: type) -> str:
    return " ".join((inspect.getdoc(cls) or "").partition("\n\n")[0].split())


def _fields(cls: Any, *, references: bool = False) -> dict[str, JsonSchema]:
    hints, fields = get_type_hints(cls, include_extras=True), {}
    for field in dataclasses.fields(cls):
        strict = TypeAdapter(hints[field.name]).json_schema()
        fields[field.name] = _loosened(strict, strict.get("$defs", {}), references)
    return fields


def _loosened(strict: JsonSchema, definitions: dict[str, JsonSchema], references: bool) -> JsonSchema:
    """Widen a field's schema to allow references and the short forms that loading accepts."""

    def inner(schema: Any) -> Any:
        return _loosened(schema, definitions, references) if isinstance(schema, dict) else schema

    if "$ref" in strict:
        return inner(definitions[strict["$ref"].rpartition("/")[2]])  # type: ignore[no-any-return]
    dropped = ("$defs", "title", "default", "prefixItems")
    schema = {key: value for key, value in strict.items() if key not in dropped}
    kind = schema.get("type")
    schema |= {key: inner(schema[key]) for key in ("items", "additionalProperties") if key in schema}
    others: list[JsonSchema] = [_REFERENCE] if references and (kind != "string" or "enum" in schema) else []
    if "anyOf" in schema:
        return {**schema, "anyOf": [inner(option) for option in schema["anyOf"]]}
    if "properties" in schema:
        schema |= _object({name: inner(field) for name, field in schema["properties"].items()})
        if strict.get("title") in _with_short_forms(Config):
            others.append({"not": {"type": "object"}})
    elif kind == "string" and not schema.keys() & {"enum", "const"}:
        schema["type"] = ["string", "number", "boolean"]  # `1.10` is the text that was typed.
    elif kind == "array":
        others.append(schema.get("items") or {})  # One item stands for a list of it.
    return {"anyOf": [schema, *others]} if others and kind else schema


def _with_short_forms(cls: type[Config]) -> set[str]:
    """Return the names of `cls` and its subclasses that may be written as something other than a mapping."""
    below = {name for subclass in cls.__subclasses__() for name in _with_short_forms(subclass)}
    return below | {cls.__name__} if "_expand" in vars(cls) else below
