"""Validating everything that a user writes, in YAML or in Python.

A Config is a dataclass whose fields are its schema. Creating one validates nothing, because a field may
still hold a reference; `validated` makes the checked copy that the rest of the code uses.
"""

import dataclasses
import os
from collections.abc import Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, core_schema

from nofluke.core.data import quoted, structured, text_of
from nofluke.core.errors import NoflukeError, describe, suggest
from nofluke.core.located import Located, like, place_of


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _not_blank(value: Any) -> Any:
    if isinstance(value, str) and not value.strip():
        raise ValueError("should not be empty")
    return value


NUMERIC = BeforeValidator(_not_boolean)
STRUCTURED = BeforeValidator(structured)
LISTED = BeforeValidator(_as_list)
PATH = BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value)

Name = Annotated[str, BeforeValidator(_not_blank)]
Count = Annotated[int, Field(ge=0), NUMERIC]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False), NUMERIC]
Share = Annotated[float, Field(ge=0, le=1), NUMERIC]


@dataclasses.dataclass(eq=False)
class Config:
    """The base class of a dataclass that a user fills in."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> core_schema.CoreSchema:
        inner = dict(handler.resolve_ref_schema(handler(source)))
        ref = inner.pop("ref")  # Moved to the wrapper, or a second use of the class would bypass it.
        return core_schema.no_info_before_validator_function(cls._fields_from, inner, ref=ref)

    @classmethod
    def _expand(cls, value: Any) -> Any:
        """Return the mapping that a short form stands for."""
        return value

    @classmethod
    def _fields_from(cls, value: Any) -> Any:
        value = given(value) if isinstance(value, cls) else cls._expand(value)
        if not isinstance(value, Mapping):
            return value
        refuse_unknown_keys(cls, value)
        fields = dict(value)
        for name, nullable in _text_fields(cast(type, cls)).items():
            if name in value and not (nullable and value[name] is None):
                fields[name] = _as_typed(value, name)
        return fields


S = TypeVar("S", bound=Config)


def validated(cls: type[S], value: Any) -> S:
    """Return a checked instance of `cls`, or raise a NoflukeError that names the place and the fix."""
    try:
        checked: S = type_adapter(cast(type, cls)).validate_python(value)
        return checked
    except NoflukeError as error:
        error.place = error.place or place_of(value)
        raise
    except ValidationError as error:
        raise _explain(cls, error.errors()[0], value) from None
    except Exception as error:
        if is_builtin(cls):
            raise
        problem = f"{cls.__name__} could not be set up: {describe(error)}"
        raise NoflukeError(problem, "check its fields") from None


def is_builtin(cls: type) -> bool:
    """Tell nofluke's own classes from those of a user or a plugin."""
    return cls.__module__.startswith("nofluke.")


def given(config: Config) -> dict[str, Any]:
    """Return the fields that differ from their defaults."""
    changed = {}
    for name, default in _defaults(cast(type, type(config))):
        if (value := getattr(config, name)) is default:
            continue
        both_numbers = type(value) is float and type(default) is int
        if not ((type(value) is type(default) or both_numbers) and value == default):
            changed[name] = value
    return changed


@cache
def _defaults(cls: Any) -> list[tuple[str, Any]]:
    return [
        (one.name, one.default if one.default_factory is dataclasses.MISSING else one.default_factory())
        for one in dataclasses.fields(cls)
    ]


@cache
def field_names(cls: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(cls))


def refuse_unknown_keys(cls: type, value: Mapping[str, Any]) -> None:
    names = field_names(cls)
    for key in value:
        if key not in names:
            # The first field of a check is written under the check's key, unless that holds a mapping.
            hidden = None if getattr(cls, "spreads", True) else getattr(cls, "main", None)
            known = [name for name in names if name != hidden]
            raise NoflukeError(f"unknown key {key!r}", suggest(str(key), known), place_of(value, [key]))


@cache
def type_adapter(cls: Any) -> TypeAdapter[Any]:
    return TypeAdapter(cls)


@cache
def _text_fields(cls: Any) -> dict[str, bool]:
    """Return the fields that hold only text, and whether each may be null."""
    found = {}
    for name, hint in get_type_hints(cls).items():
        options = set(get_args(hint)) if get_origin(hint) in (Union, UnionType) else {hint}
        if options <= {str, list[str], NoneType}:
            found[name] = NoneType in options
    return found


def _as_typed(container: Any, key: Any) -> Any:
    """Return a value as the text that was typed, for a text field where YAML read `1.10` as a number."""
    value = container[key]
    if isinstance(value, list | tuple):
        return like(value, [_as_typed(value, index) for index in range(len(value))])
    if isinstance(container, Located) and key in container.typed:
        return container.typed[key]
    return text_of(value) if isinstance(value, int | float) else value


_PLAIN_WORDS = {
    "dataclass_type": "should be a mapping of keys to values",
    "dict_type": "should be a mapping of keys to values",
    "list_type": "should be a list",
    "string_type": "should be text",
    "too_short": "should not be empty",
    "int_parsing": "should be a whole number",
    "int_type": "should be a whole number",
    "int_from_float": "should be a whole number",
    "float_parsing": "should be a number",
    "float_type": "should be a number",
    "bool_parsing": "should be true or false",
    "bool_type": "should be true or false",
}


def _explain(cls: type[Config], error: ErrorDetails, value: Any) -> NoflukeError:
    """Reword one of pydantic's errors in the terms of a suite file."""
    path, union_labels = error["loc"], ("str", "int", "constrained-int")
    steps = [step for step in path if isinstance(step, str) and "[" not in step and step not in union_labels]
    if key := getattr(cls, "key", None):
        # The first field of a check or an agent is written under its key.
        steps = [key, *(step for step in steps if step != getattr(cls, "main", None))]
    name = ".".join(steps) or cls.__name__.lower()
    if error["type"] == "missing":
        return NoflukeError(f"{name} is missing", f"add `{path[-1]}:` here", place_of(value, path[:-1]))
    message = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    rule = _PLAIN_WORDS.get(error["type"], message)
    fix = "change the value"
    if error["type"] == "literal_error":
        options = error.get("ctx", {})["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        fix = suggest(str(error["input"]), options)
    elif error["type"] == "list_type":
        fix = "put it in [brackets], or start each item with a dash"
    elif error["type"] == "string_type":
        fix = "put it in quotes"
    elif error.get("ctx", {}).get("le") == 1 or str(error["input"]).endswith("%"):
        fix = "write a share between 0 and 1, such as 0.95"
    return NoflukeError(f"{name} {rule}, but is {quoted(error['input'], 60)}", fix, place_of(value, path))
