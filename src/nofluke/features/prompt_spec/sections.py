"""The schema of each section of a Prompt Spec file. The field names are the format's own keys."""

from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import PurePath
from typing import Annotated, Any, Literal, TypeVar, cast

from pydantic import Field

from nofluke.core.config import LISTED, NUMERIC, Amount, Config, Name, field_names, validated
from nofluke.core.data import UNSET, quoted
from nofluke.core.errors import NoflukeError, placed
from nofluke.core.located import like, place_of


@dataclass(kw_only=True)
class Section(Config):
    """One mapping of the file, which remembers where it was written."""

    def __post_init__(self) -> None:
        self.written: Any = {}  # As parsed. The validated copies of its lists and mappings know no lines.

    def place(self, *keys: Any) -> str | None:
        return place_of(self.written, keys)


@dataclass(kw_only=True)
class File(Section):
    metadata: dict[str, Any] = field(default_factory=dict)
    schemas: dict[str, Any] = field(default_factory=dict)
    generators: dict[str, Any] = field(default_factory=dict)
    agent: Any = None
    tools: dict[str, Any] = field(default_factory=dict)
    benchmarks: list[Any] = field(default_factory=list)
    # nofluke adds these, since the format allows other keys. They are validated as a suite's are.
    trials: Any = None
    timeout: Any = None
    concurrency: Any = None
    seed: Any = None
    holdout: Any = None
    gate: Any = None


@dataclass(kw_only=True)
class AgentSection(Section):
    model: Name
    systemPrompt: str | None = None
    toolChoice: Any = "auto"
    maxSteps: Annotated[int, Field(ge=1), NUMERIC] | None = None
    temperature: Amount | None = None


@dataclass(kw_only=True)
class ToolSection(Section):
    description: str | None = None
    inputSchema: Any = None
    outputSchema: Any = None
    generate: Any = None


@dataclass(kw_only=True)
class Generate(Section):
    template: Any = UNSET


@dataclass(kw_only=True)
class GeneratorSection(Section):
    type: Literal["date", "list", "number", "pattern"]
    range: Any = None
    values: Annotated[list[Any], Field(min_length=1)] | None = None
    format: str | None = None


@dataclass(kw_only=True)
class NumberRange(Section):
    min: Annotated[float, Field(allow_inf_nan=False), NUMERIC]
    max: Annotated[float, Field(allow_inf_nan=False), NUMERIC]


@dataclass(kw_only=True)
class DateRange(Section):
    start: Name
    end: Name = "now"


@dataclass(kw_only=True)
class Benchmark(Section):
    name: Name | None = None
    id: Name | None = None
    description: str | None = None
    seed: Annotated[int, NUMERIC] | None = None
    messages: list[Any] = field(default_factory=list)
    variations: list[Any] = field(default_factory=list)
    variationStrategy: Literal["random", "sequential"] | None = None
    tools: Annotated[list[Name] | None, LISTED] = None
    runCondition: Name | None = None
    expectedToolCalls: list[Any] = field(default_factory=list)
    evaluationCriteria: list[Any] = field(default_factory=list)
    judge: Any = None
    holdout: bool | None = None  # Added by nofluke.


@dataclass(kw_only=True)
class MessageSection(Section):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | None = None
    tool_calls: list[Any] | None = None
    tool_call_id: str | None = None
    variations: list[Any] = field(default_factory=list)
    variationStrategy: Literal["random", "sequential"] | None = None


@dataclass(kw_only=True)
class Variation(Section):
    content: str


@dataclass(kw_only=True)
class ExpectedCallSection(Section):
    tool: Name
    expectedArgs: Any = None


@dataclass(kw_only=True)
class Criterion(Section):
    key: Name
    description: Name | None = None
    type: Literal["boolean", "scale", "custom"] = "boolean"
    min: Amount | None = None
    max: Amount | None = None
    evaluator: Name | None = None
    maxSeconds: Annotated[float, Field(gt=0, allow_inf_nan=False), NUMERIC] | None = None


@dataclass(kw_only=True)
class JudgeSection(Section):
    evaluationPrompt: Name
    evaluationSchema: Any = None
    expected: Any = None


@dataclass(kw_only=True)
class Expected(Section):
    passed: bool = True
    score: Any = None


@dataclass(kw_only=True)
class ExpectedScore(Section):
    min: Amount


S = TypeVar("S", bound=Section)


class Reader:
    """Validates sections, and collects warnings about the keys that have no effect."""

    def __init__(self) -> None:
        self.ignored: dict[str, str | None] = {}  # Each key, with the place where it first appears.
        self.warnings: list[str] = []

    def read(self, cls: type[S], container: Any, key: Any) -> S:
        """Validate `container[key]` as a section of this class."""
        written, known = container[key], field_names(cast(type, cls))
        if not isinstance(written, dict):
            what = f"`{key}`" if isinstance(key, str) else "this item"
            problem = f"{what} should be a mapping of keys to values, but is {quoted(written, 60)}"
            raise NoflukeError(problem, f"its keys are: {', '.join(known)}", place_of(container, [key]))
        unknown = [name for name in written if name not in known]
        for name in unknown:
            _refuse_misspelt(name, [one for one in known if one not in written], written)
        self.ignore(written, *unknown)
        with placed(place_of(container, [key])):
            section = validated(cls, like(written, {k: v for k, v in written.items() if k in known}))
        section.written = written
        return section

    def each(self, cls: type[S], parent: Section, key: str) -> list[S]:
        """Validate each item of the list under `key`."""
        return [self.read(cls, parent.written[key], index) for index in range(len(getattr(parent, key)))]

    def ignore(self, written: Any, *keys: str) -> None:
        """Note that these keys have no effect, if `written` has them."""
        for key in keys:
            if key in written:
                self.ignored.setdefault(key, place_of(written, [key]))

    def all_warnings(self) -> list[str]:
        if not self.ignored:
            return self.warnings
        keys = ", ".join(f"{key} ({PurePath(str(place)).name})" for key, place in self.ignored.items())
        advice = ". To improve the prompt, use `nofluke optimize`" if "optimizer" in self.ignored else ""
        return [f"these keys have no effect: {keys}{advice}", *self.warnings]


def _refuse_misspelt(name: str, absent: list[str], written: Any) -> None:
    """Refuse a near miss of a known key. An ignored `expectedToolCall` would drop checks and still pass."""
    by_fold = {key.casefold(): key for key in absent}
    if close := get_close_matches(name.casefold(), by_fold, n=1, cutoff=0.83):
        fix = f"did you mean {by_fold[close[0]]}?"
        raise NoflukeError(f"unknown key {name!r}", fix, place_of(written, [name]))
