"""Turns what a benchmark expects into checks. A check's weight is the points that it can earn."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any

from nofluke.checks.base import Check
from nofluke.checks.code import Python
from nofluke.core.data import quoted
from nofluke.core.errors import NoflukeError, placed, suggest
from nofluke.core.located import LocatedList
from nofluke.core.parts import Workspace
from nofluke.features.prompt_spec import sections
from nofluke.features.prompt_spec.checks import DistinctCall, Judged, NotJudged, TimeEvaluator
from nofluke.features.prompt_spec.tools import schema_of
from nofluke.files.python.loader import load_function

_ENTRY_POINTS = "nofluke.evaluators"
_USES = {"boolean": (), "scale": ("min", "max"), "custom": ("evaluator", "maxSeconds")}

Placed = tuple[Check, sections.Section]  # A check, and the section that it was made from.


@dataclass
class Criteria:
    """Builds the checks of one file's benchmarks, and notes whether any of them needs a judge."""

    reader: sections.Reader
    file: sections.File
    workspace: Workspace
    evaluators: Mapping[str, Any]
    has_judge: bool
    asks_judge: bool = False

    def checks_of(self, benchmark: sections.Benchmark, tools: list[dict[str, Any]] | None) -> LocatedList:
        """Return a benchmark's checks. `tools` are those it offers, or None if the agent has its own."""
        found = list(self._calls(benchmark, tools))
        for criterion in self.reader.each(sections.Criterion, benchmark, "evaluationCriteria"):
            with placed(criterion.place()):
                found.append((self._criterion(criterion), criterion))
        if benchmark.judge is not None:
            found += self._judge_block(self.reader.read(sections.JudgeSection, benchmark.written, "judge"))
        self._validate(found, benchmark)
        located = LocatedList(check for check, _ in found)
        located.file = benchmark.written.file
        located.lines = {index: section.written.line for index, (_, section) in enumerate(found)}
        return located

    def _validate(self, found: list[Placed], benchmark: sections.Benchmark) -> None:
        title = f"the benchmark {benchmark.name or benchmark.id!r}"
        if not found:
            fix = "add `evaluationCriteria`, `expectedToolCalls` or `judge`"
            raise NoflukeError(f"{title} checks nothing, so it could never fail", fix, benchmark.place())
        if all(isinstance(check, TimeEvaluator) and check.limit is None for check, _ in found):
            self.reader.warnings.append(f"{title} passes whatever the answer and its time; add `maxSeconds`")
        keys = set()
        for check, section in found:
            if check.name in keys:
                raise NoflukeError(f"{title} has the key {check.name!r} twice", "rename one", section.place())
            keys.add(check.name)
            if isinstance(check, Judged):
                self.asks_judge = True
                if not self.has_judge:
                    fix = 'add `judge: {model: "openai:NAME"}` to the file that --suite names'
                    raise NoflukeError("this needs a judge, and the agent is no model", fix, section.place())

    def _calls(self, benchmark: sections.Benchmark, tools: list[dict[str, Any]] | None) -> Iterator[Placed]:
        by_tool: dict[str, list[Any]] = {}
        for call in self.reader.each(sections.ExpectedCallSection, benchmark, "expectedToolCalls"):
            if tools is not None:
                _refuse_impossible(call, {tool["name"]: tool["parameters"] for tool in tools})
            if not isinstance(call.expectedArgs, dict | None) and call.expectedArgs != "any":
                problem = f"expectedArgs should name the arguments, but is {quoted(call.expectedArgs, 60)}"
                raise NoflukeError(problem, "write {name: value}", call.place("expectedArgs"))
            same = by_tool.setdefault(call.tool, [])
            same.append({"tool": _escaped(call.tool), "args": _expected(call.expectedArgs)})
            name = f"called {call.tool}" + (f" ({len(same)})" if len(same) > 1 else "")
            yield DistinctCall(list(same), name=name), call

    def _criterion(self, criterion: sections.Criterion) -> Check:
        if "type" not in criterion.written and (criterion.evaluator or criterion.max):
            criterion.type = "custom" if criterion.evaluator else "scale"
        unused = (key for kind, keys in _USES.items() if kind != criterion.type for key in keys)
        self.reader.ignore(criterion.written, *unused)
        if criterion.type == "custom":
            return self._custom(criterion)
        item = _escaped(": ".join(filter(None, [criterion.key, criterion.description])))
        if criterion.type == "boolean":
            return Judged([item], name=criterion.key)
        if criterion.max is None:
            raise NoflukeError("this scale has no `max`", "add it, as in `min: 1` and `max: 5`")
        default_low = 1.0 if criterion.max > 1 else 0.0
        low = default_low if criterion.min is None else criterion.min
        return self._scale(criterion.key, item, (low, criterion.max), (low + criterion.max) / 2)

    def _scale(self, key: str, item: str, scale: tuple[float, float], threshold: float) -> Check:
        low, high = scale
        if not 0 <= low < high <= 1e6:
            fix = "put its lowest score first, and keep both within 0 to 1,000,000"
            raise NoflukeError(f"a scale cannot run from {low:g} to {high:g}", fix)
        return Judged(criteria=[item], scale=scale, min=threshold, name=key, weight=high)

    def _custom(self, criterion: sections.Criterion) -> Check:
        if criterion.evaluator is None:
            raise NoflukeError("this custom criterion has no evaluator", 'add `evaluator: "file.py:name"`')
        with placed(criterion.place("evaluator")):
            function = self._evaluator(criterion.evaluator.strip())
        if function is None:
            return TimeEvaluator(criterion.maxSeconds, name=criterion.key)
        self.reader.ignore(criterion.written, "maxSeconds")
        return Python(function, name=criterion.key)

    def _evaluator(self, name: str) -> Callable[..., Any] | None:
        """Load a custom evaluator. Return None for the built-in `timeEvaluator`."""
        if name in self.evaluators or ":" in name:
            return load_function(self.evaluators.get(name, name), self.workspace)
        installed = self.workspace.once("installed", lambda: entry_points(group=_ENTRY_POINTS))
        if name in installed.names:
            return load_function(installed[name].value, self.workspace)
        if name != TimeEvaluator.key:
            known = suggest(name, [*self.evaluators, *installed.names, TimeEvaluator.key])
            raise NoflukeError(f"no evaluator is named {name!r}", f'write "file.py:{name}", or {known}')
        return None

    def _judge_block(self, judge: sections.JudgeSection) -> Iterator[Placed]:
        schema = schema_of(judge, "evaluationSchema", self.file) or {}
        expected = sections.Expected()
        if judge.expected is not None:
            expected = self.reader.read(sections.Expected, judge.written, "expected")
        item = _escaped(judge.evaluationPrompt.replace("{result}", "(see the output)"))
        kind = Judged if expected.passed else NotJudged
        yield kind([item], name="passed"), judge
        if expected.score is not None:
            score = self.reader.read(sections.ExpectedScore, expected.written, "score")
            with placed(score.place()):
                check = self._scale("score", item, self._range_of(score, schema), score.min)
            yield check, score

    def _range_of(self, score: sections.ExpectedScore, schema: dict[str, Any]) -> tuple[float, float]:
        """Return the range of the judge's score. The format defines none; its examples ask for 70 and 80."""
        properties = schema.get("properties")
        field = properties.get("score") if isinstance(properties, dict) else None
        given = field if isinstance(field, dict) else {}
        bounds = {key: value for key, value in given.items() if isinstance(value, int | float)}
        low, high = bounds.get("minimum", 0), bounds.get("maximum")
        fix = "give `score` a `minimum` and a `maximum` in the evaluationSchema"
        if high is None:
            # Out of 100, a threshold of 7 or 0.8 would pass nearly any answer.
            high = 10 if score.min <= 10 else 100
            if 0 < score.min <= 1:
                high = 1
            if high < 100:
                self.reader.warnings.append(f"a score of {score.min:g} was taken to be out of {high}; {fix}")
        if not low <= score.min <= high:
            raise NoflukeError(f"`min` is {score.min:g}, but scores run from {low:g} to {high:g}", fix)
        return low or 0, high


def _refuse_impossible(call: sections.ExpectedCallSection, offered: Mapping[str, Any]) -> None:
    if call.tool not in offered:
        define_it = "define it under `tools`, and let the benchmark use it"
        fix = suggest(call.tool, offered) if offered else define_it
        raise NoflukeError(f"the model is not offered the tool {call.tool!r}", fix, call.place("tool"))


def _expected(value: Any) -> Any:
    """Return expected arguments as a check takes them, where the format's `any` is `$any`."""
    if isinstance(value, dict):
        return {key: _expected(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_expected(item) for item in value]
    if value == "any":
        return "$any"
    return _escaped(value) if isinstance(value, str) else value


def _escaped(text: str) -> str:
    """Double a leading `$`, so that a check does not read the text as a reference."""
    return f"${text}" if text.startswith("$") else text
