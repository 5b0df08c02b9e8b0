"""The sections of a Prompt Spec file, under the format's own names."""

from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import PurePath
from typing import Annotated, Any, Literal, TypeVar, cast

from pydantic import Field

from nofluke.core.config import LISTED, NUMERIC, Amount, Config, Name, field_names, validated
from nofluke.core.data import UNSET, quoted
from nofluke.core.errors import NoflukeError, placed
from nofluke.core.located import like, place_of

Seed = Annotated[int, NUMERIC]


@dataclass(kw_only=True)
class Section(Config):
    def __post_init__(self) -> None:
        self.written: Any = {}  # Validation copies lists and mappings, and the copies have no places.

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
    # Ours, and checked as a suite's are. The format allows keys that it does not know.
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
    seed: Seed | None = None
    messages: list[Any] = field(default_factory=list)
    variations: list[Any] = field(default_factory=list)
    variationStrategy: Literal["random", "sequential"] | None = None
    tools: Annotated[list[Name] | None, LISTED] = None
    runCondition: Name | None = None
    expectedToolCalls: list[Any] = field(default_factory=list)
    evaluationCriteria: list[Any] = field(default_factory=list)
    judge: Any = None
    holdout: bool | None = None  # Ours.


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
    """Reads sections, and remembers the keys that nothing acts on."""

    def __init__(self) -> None:
        self.ignored: dict[str, str | None] = {}  # Each with the place where it first stands.
        self.warnings: list[str] = []

    def read(self, cls: type[S], container: Any, key: Any) -> S:
        """The section at `container[key]`."""
        written, known = container[key], field_names(cast(type, cls))
        if not isinstance(written, dict):
            what = f"`{key}`" if isinstance(key, str) else "this item"
            raise NoflukeError(
                f"{what} should be a mapping of keys to values, but is {quoted(written, 60)}",
                f"its keys are: {', '.join(known)}",
                place_of(container, [key]),
            )
        unknown = [name for name in written if name not in known]
        for name in unknown:
            _refuse_misspelt(name, [one for one in known if one not in written], written)
        self.ignore(written, *unknown)
        with placed(place_of(container, [key])):
            section = validated(cls, like(written, {k: v for k, v in written.items() if k in known}))
        section.written = written
        return section

    def each(self, cls: type[S], parent: Section, key: str) -> list[S]:
        """The sections in a list."""
        return [self.read(cls, parent.written[key], index) for index in range(len(getattr(parent, key)))]

    def ignore(self, written: Any, *keys: str) -> None:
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
    """With only a warning, `expectedToolCall` would drop its checks and leave the run green."""
    by_fold = {key.casefold(): key for key in absent}
    if close := get_close_matches(name.casefold(), by_fold, n=1, cutoff=0.83):
        raise NoflukeError(
            f"unknown key {name!r}", f"did you mean {by_fold[close[0]]}?", place_of(written, [name])
        )
