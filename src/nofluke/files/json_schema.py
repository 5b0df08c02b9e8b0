"""JSON Schema validation that fetches nothing and keeps to a time limit."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from datetime import datetime
from difflib import get_close_matches
from fractions import Fraction
from pathlib import Path
from time import monotonic
from typing import Any
from urllib.parse import urldefrag, urlsplit
from urllib.request import url2pathname

from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, specification_with

from nofluke.core import limits, regexes
from nofluke.core.data import clip, digest, to_data
from nofluke.core.errors import NoflukeError
from nofluke.files.rows import read_document

Keyword = Callable[[Any, Any, Any, Any], Any]

_OLD_DRAFTS = "http://json-schema.org/draft-"
_OTHER_KEYWORDS = {"definitions", "dependencies", "description", "then", "else", "minContains", "maxContains"}
# Listed, since the library's own set depends on which other packages happen to be installed.
_FORMATS = FormatChecker(["date", "email", "ipv4", "ipv6", "regex", "uuid"])
# These formats only say how a value is stored or shown, so there is nothing to check.
_ANNOTATIONS = {"binary", "double", "float", "int32", "int64", "password", "path"}
_deadline: ContextVar[float] = ContextVar("nofluke_schema_deadline")  # Past it, TimeoutError is raised.


class Validator:
    """A JSON Schema that has been checked for mistakes."""

    def __init__(
        self, schema: dict[str, Any], name: str, *, path: Path | None = None, checks_formats: bool = False
    ) -> None:
        """`name` is what errors call the schema. With a `path`, a `$ref` may name a file relative to it."""
        self._name, self._has_files, schema = name, path is not None, dict(schema)
        draft = str(schema.pop("$schema", "")).replace("https://json-schema.org/draft-", _OLD_DRAFTS)
        base = validators.validator_for({"$schema": draft}, default=Draft202012Validator)
        self._dialect = specification_with(draft, default=DRAFT202012)
        try:
            # No format checker: it would refuse the \p{L} that our regex engine takes.
            base.check_schema(schema, format_checker=None)  # type: ignore[call-arg]
        except SchemaError as error:
            where = ".".join(map(str, error.absolute_path))
            problem = f"{name} is not a valid JSON Schema at {where}: {clip(error.message, 200)}"
            raise NoflukeError(problem, "correct it") from None
        own_id = self._dialect.id_of(schema)
        if path is not None:
            schema["id" if self._dialect.name == "draft-04" else "$id"] = path.absolute().as_uri()
        self.unchecked: list[str] = []  # What the schema asks for that is not tested, each with its fix.
        self._files: dict[str, Resource[Any]] = {}
        root = self._dialect.create_resource(schema)
        registry: Registry[Any] = Registry(retrieve=self._retrieve)  # type: ignore[call-arg]
        if own_id and urlsplit(own_id).scheme:  # It may refer to itself by the address that it gave.
            registry = registry.with_resource(own_id, root)
        self._inspect(root, registry.resolver_with_root(root), {*base.VALIDATORS, *_OTHER_KEYWORDS}, set())
        extended = validators.extend(base, _keywords_over(base.VALIDATORS))  # type: ignore[no-untyped-call]
        self._validator = extended(
            schema, registry=registry, format_checker=_FORMATS if checks_formats else None
        )
        self.types = _types_of(schema)
        files = [file.contents for file in self._files.values()]
        self.fingerprint = digest([{**schema, "$id": None, "id": None}, files])

    def worst_error(self, value: Any, seconds: float) -> ValidationError | None:
        """Return the most relevant error. Raise TimeoutError after `seconds`, or if a pattern is too slow."""
        _deadline.set(monotonic() + seconds)
        return best_match(self._validator.iter_errors(value))  # type: ignore[no-any-return]

    def _retrieve(self, uri: str) -> Resource[Any]:
        if not (self._has_files and uri.startswith("file:")):
            raise LookupError(uri)
        if uri not in self._files:
            contents = to_data(read_document(Path(url2pathname(urlsplit(urldefrag(uri).url).path))))
            contents.pop("$schema", None)  # With it, jsonschema would drop our keywords.
            self._files[uri] = self._dialect.create_resource(contents)
        return self._files[uri]

    def _inspect(self, resource: Resource[Any], resolver: Any, keywords: set[str], seen: set[int]) -> None:
        """Find misspelt keywords, bad patterns and broken references before any agent is called."""
        schema = resource.contents
        if not isinstance(schema, dict) or id(schema) in seen:
            return
        seen.add(id(schema))
        for word in schema.keys() - keywords:
            close = [] if word.startswith(("$", "x-")) else get_close_matches(word, keywords, n=1, cutoff=0.8)
            if close and close != ["description"]:
                self.unchecked.append(
                    f"a schema has {word!r}, which checks nothing; did you mean {close[0]}?"
                )
        if schema.get("pattern"):
            regexes.compiled(schema["pattern"])
        for pattern in filter(None, schema.get("patternProperties", ())):
            try:
                re.compile(pattern)  # The library's `unevaluatedProperties` matches them with this.
            except re.error as error:
                problem = f"the schema's patternProperties cannot use {pattern!r}: {error}"
                raise NoflukeError(problem, "write it for Python's re module") from None
        name = None if schema.get("pattern") else schema.get("format")
        if isinstance(name, str) and name not in {*_FORMATS.checkers, *_ANNOTATIONS}:
            self.unchecked.append(f"a schema has the format {name!r}, which is not checked; add a `pattern`")
        if "$ref" in schema:
            try:
                target = resolver.lookup(schema["$ref"])
            except Unresolvable:
                fix = "point it into this schema or at a file beside it; nothing is downloaded"
                if not self._has_files:
                    fix = f"point it into {self._name} itself: a model sees no other schema"
                raise NoflukeError(f"the schema's $ref {schema['$ref']!r} leads nowhere", fix) from None
            self._inspect(self._dialect.create_resource(target.contents), target.resolver, keywords, seen)
        for inner in resource.subresources():
            self._inspect(inner, resolver.in_subresource(inner), keywords, seen)


def _types_of(schema: dict[str, Any]) -> set[str]:
    """Return the types that the schema states or implies."""
    if "type" in schema:
        return {schema["type"]} if isinstance(schema["type"], str) else set(schema["type"])
    if schema.keys() & {"properties", "required"}:
        return {"object"}
    textual = any(isinstance(option, str) for option in schema.get("enum", [schema.get("const")]))
    return {"string"} if textual or schema.keys() & {"pattern", "minLength", "maxLength"} else set()


@_FORMATS.checks("date-time", raises=ValueError)
def _is_date_time(value: Any) -> bool:
    """Check for RFC 3339. `fromisoformat` alone accepts more than that, but no leap second."""
    if not isinstance(value, str):
        return True
    shape = r"(\d{4}-\d\d-\d\dT\d\d:\d\d):(?:[0-5]\d|60)(?:\.\d+)?(Z|[-+]\d\d:[0-5]\d)"
    match = re.fullmatch(shape, value.upper(), re.A)
    return bool(match and datetime.fromisoformat(match[1] + match[2]))


@_FORMATS.checks("time", raises=ValueError)
def _is_time(value: Any) -> bool:
    return not isinstance(value, str) or _is_date_time(f"2000-01-01T{value}")


@_FORMATS.checks("uri")
def _is_uri(value: Any) -> bool:
    """Check for a scheme, followed only by the characters of RFC 3986."""
    shape = r"[a-z][a-z0-9+.-]*:(?:[\w.~:/?#\[\]@!$&'()*+,;=-]|%[0-9a-f]{2})*+"
    return not isinstance(value, str) or bool(re.fullmatch(shape, value, re.A | re.I))


def _keywords_over(library: Mapping[str, Keyword]) -> dict[str, Keyword]:
    """Return the library's keywords, with some replaced and all timed, so that no value can hang them."""

    def additional_properties(validator: Any, rule: Any, instance: Any, schema: Any) -> Any:
        if isinstance(instance, dict) and (wanted := schema.get("patternProperties")):
            matched = {key: True for key in instance if any(_matches(one, key) for one in wanted)}
            schema = {"properties": {**schema.get("properties", {}), **matched}}
        return library["additionalProperties"](validator, rule, instance, schema)

    ours = {
        "additionalProperties": additional_properties,
        "multipleOf": _multiple_of,
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "uniqueItems": _unique_items,
    }
    return {name: _timed(keyword) for name, keyword in {**library, **ours}.items()}


def _timed(keyword: Keyword) -> Keyword:
    def timed(validator: Any, rule: Any, instance: Any, schema: Any) -> Any:
        if monotonic() > _deadline.get():
            raise TimeoutError
        return keyword(validator, rule, instance, schema)

    return timed


def _matches(pattern: str, text: str) -> bool:
    """Search with `regex`, because Python's own `re` has no time limit and blocks other threads."""
    seconds = min(max(_deadline.get() - monotonic(), 0.001), limits.REGEX_SECONDS)
    return not pattern or bool(regexes.compiled(pattern).search(text, timeout=seconds, concurrent=True))


def _pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(instance, str) and not _matches(pattern, instance):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, rules: Any, instance: Any, schema: Any) -> Iterator[ValidationError]:
    if not isinstance(instance, dict):
        return
    for pattern, rule in rules.items():
        for key, value in instance.items():
            if _matches(pattern, key):
                yield from validator.descend(value, rule, path=key, schema_path=pattern)


def _unique_items(validator: Any, wanted: bool, instance: Any, schema: Any) -> Iterator[ValidationError]:
    """Find duplicates in linear time. The library compares every object with every other."""
    if wanted and isinstance(instance, list):
        # Read back so that 1.0 is written as 1, which JSON takes it to be.
        items = json.loads(json.dumps(instance), parse_float=_whole_if_it_is)
        if len({json.dumps(item, sort_keys=True) for item in items}) < len(items):
            yield ValidationError(f"{instance!r} has non-unique elements")


def _whole_if_it_is(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


def _multiple_of(validator: Any, step: float, instance: Any, schema: Any) -> Iterator[ValidationError]:
    """Divide exactly, because in floating point 19.99 is not a multiple of 0.01."""
    if validator.is_type(instance, "number") and Fraction(str(instance)) % Fraction(str(step)):
        yield ValidationError(f"{instance!r} is not a multiple of {step}")
