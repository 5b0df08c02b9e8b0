"""Translates `runCondition`, which is written as JavaScript, to `when`. Neither is ever run as code."""

import re
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from nofluke.core.conditions import parse_condition
from nofluke.core.data import quoted
from nofluke.core.errors import NoflukeError, placed, suggest
from nofluke.features.prompt_spec.sections import Benchmark

_FIELDS = {"score": "score", "passRate": "pass_rate", "passed": "passed"}
_OPERATORS = {"&&": " and ", "||": " or ", "===": "==", "!==": "!=", "!=": "!=", "!": " not "}
_PIECE = re.compile(
    r"""\bbenchmarks(?:\.([\w-]+)|\[\s*["'](.+?)["']\s*\])(?:\.result)?\.(\w+)|&&|\|\||===|!==?|!"""
)


class BenchmarkNames:
    """Looks benchmarks up by id, or by a name that several may share."""

    def __init__(self, by_id: Mapping[str, str]) -> None:
        self._ids: dict[str, list[str]] = {}
        for case_id, name in by_id.items():
            self._ids.setdefault(name, []).append(case_id)
        self._ids |= {case_id: [case_id] for case_id in by_id}

    def ids(self, name: str) -> list[str]:
        if name not in self._ids:
            raise NoflukeError(f"no benchmark has the name or id {name!r}", suggest(name, self._ids))
        return self._ids[name]


def conditions_of(benchmarks: Mapping[str, Benchmark]) -> dict[str, str]:
    """Return the `when` of each benchmark that has a condition. Both mappings are by case id."""
    conditions, waits = {}, {}
    names = BenchmarkNames({case_id: benchmark.name or case_id for case_id, benchmark in benchmarks.items()})
    for case_id, benchmark in benchmarks.items():
        if benchmark.runCondition is not None:
            with placed(benchmark.place("runCondition")):
                conditions[case_id], waits[case_id] = _translated(benchmark.runCondition, names)
    try:
        TopologicalSorter(waits).prepare()
    except CycleError as error:
        cycle = error.args[1]
        problem = f"these benchmarks wait for each other: {' -> '.join(cycle)}"
        place = benchmarks[cycle[0]].place("runCondition")
        raise NoflukeError(problem, "remove one `runCondition`", place) from None
    return conditions


def _translated(text: str, names: BenchmarkNames) -> tuple[str, set[str]]:
    """Return a condition as a `when`, and the ids of the cases that it names."""

    def piece(match: re.Match[str]) -> str:
        if match[0] in _OPERATORS:
            return _OPERATORS[match[0]]
        name, field = match[1] or match[2], match[3]
        case_id, *others = names.ids(name)
        if others:
            raise NoflukeError(f"several benchmarks are named {name!r}", "use an id")
        if field not in _FIELDS:
            raise NoflukeError(f"a benchmark's result has no {field!r}", suggest(field, _FIELDS))
        return f'cases["{case_id}"].{_FIELDS[field]}'

    if len(text) > 2000:
        raise NoflukeError("`runCondition` is over 2,000 characters long", "shorten it")
    when = _PIECE.sub(piece, text).strip()
    try:
        return when, parse_condition(when).case_ids
    except NoflukeError:
        fix = "write it like `benchmarks.ID.result.score > 0.8`, joined by &&, || and !"
        raise NoflukeError(f"cannot read the runCondition {quoted(text)}", fix) from None
