"""Rows of labelled outputs, each paired with the judge check of a suite that is to grade it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from nofluke.checks.judge.check import Judge, rubric_of
from nofluke.core.case import Case, variations_of
from nofluke.core.cells import cell_data
from nofluke.core.data import UNSET, structured, to_data
from nofluke.core.errors import NoflukeError, placed, suggest
from nofluke.core.located import LocatedMap, place_of
from nofluke.core.parts import Template, fingerprint
from nofluke.core.protocols import Grader
from nofluke.core.references import VALIDATION_TRIAL, leaves
from nofluke.core.trace import Trace
from nofluke.features.calibrate.analysis import FAIL, PASS, Example
from nofluke.features.calibrate.label_files import cell, name_of, weight_of, yes_or_no
from nofluke.loading.planning import Planner
from nofluke.traces.calls import BadTranscript
from nofluke.traces.reported import read_calls


@dataclass
class LabelledOutput:
    check: str
    case: Case
    trace: Trace
    judge: Judge
    example: Example  # With no verdict of the judge's yet.


class JudgeChecks:
    """A suite's judge checks, under the names that their opinions have in a run."""

    def __init__(self, planner: Planner) -> None:
        self._workspace = planner.workspace
        self._cases = {case.id: variations_of(case.case)[0] for case in planner.cases}
        self._by_case = {case.id: _named(case.checks) for case in planner.cases}
        self.by_name: dict[str, dict[str, Template[Grader]]] = {}  # Each with its distinct forms.
        for named in self._by_case.values():
            for name, template in named.items():
                self.by_name.setdefault(name, {})[fingerprint(template)] = template
        people = {
            _name(one) for case in planner.cases for one in case.checks if one.cls.key.endswith("human")
        }
        self._people = people - self.by_name.keys()

    def rubrics(self, name: str) -> list[str]:
        return sorted({rubric_of(one.fields, self._workspace) for one in self.by_name[name].values()})

    def outputs(self, rows: list[LocatedMap], check: str | None) -> Iterator[LabelledOutput]:
        """Rows that answer a `human` check, or another check than the one asked for, are passed over."""
        for row in rows:
            with placed(place_of(row)):
                name = cell(row, "check").strip() or check or self._only_name()
                if check in (None, name) and name.partition("#")[0] not in self._people:
                    yield self._output(name, row)

    def _only_name(self) -> str:
        if len(self.by_name) > 1:
            fix = f"name one with --check or in a `check` column: {', '.join(self.by_name)}"
            raise NoflukeError("the suite has several judge checks, and this label is for one of them", fix)
        return next(iter(self.by_name))

    def _output(self, name: str, row: LocatedMap) -> LabelledOutput:
        case_id = cell(row, "case").strip()
        template = self._by_case.get(case_id, {}).get(name) or self._shared(name)
        trace, case = _trace_of(row), _case_of(row, self._cases.get(case_id))
        judge = self._bound(template, case, self._other(template, case, row))
        judge.admit(case)
        # An exported row answers its question, so under `not_judge` its yes is a fail.
        is_inverse = judge.negated and "question" in row and "trial" in row
        human = PASS if yes_or_no(row) != is_inverse else FAIL
        example = Example(name=name_of(row), human=human, judge=None, weight=weight_of(row))
        return LabelledOutput(name, case, trace, judge, example)

    def _shared(self, name: str) -> Template[Grader]:
        if name not in self.by_name:
            raise NoflukeError(f"the suite has no judge check {name!r}", suggest(name, self.by_name))
        if len(self.by_name[name]) > 1:
            problem = f"the check {name} differs from case to case, and this row is for none of the cases"
            raise NoflukeError(problem, "put the id of one in a `case` column")
        return next(iter(self.by_name[name].values()))

    def _other(self, template: Template[Grader], case: Case, row: LocatedMap) -> Any:
        """What stands in for the baseline's or the variant's output."""
        if "other" in row:
            return cell(row, "other")
        if "baseline" not in template.roots and "pairwise" not in template.fields:
            return UNSET
        with suppress(NoflukeError):  # Unless the check names the other output itself.
            if not template.bind(self._workspace, case, VALIDATION_TRIAL).questions()[0].against:
                return None
        raise NoflukeError("this row has no output to compare with", "put it in a column named `other`")

    def _bound(self, template: Template[Grader], case: Case, other: Any) -> Judge:
        """The file holds what the check looks at, not the whole output that `at` would pick it from."""
        fields = dict(template.fields)
        for key, value in template.fields.items():
            if getattr(value, "root", "") == "baseline":
                fields[key] = replace(value, narrow=lambda saved: saved)
        judge = replace(template, fields=fields).bind(self._workspace, case, VALIDATION_TRIAL, other)
        assert isinstance(judge, Judge)
        judge.at = judge.extract = judge.in_file = None
        judge.of = "output"
        if judge.variant is not None:
            judge.variant, judge.pairwise = None, other
        return judge


def _name(template: Template[Grader]) -> str:
    return str(template.fields.get("name") or template.cls.key)


def _named(templates: list[Template[Grader]]) -> dict[str, Template[Grader]]:
    def within(template: Template[Grader]) -> Iterator[Template[Grader]]:
        yield from [template] if issubclass(template.cls, Judge) else ()
        for inner in leaves(template.fields):
            yield from within(inner) if isinstance(inner, Template) else ()

    named: dict[str, Template[Grader]] = {}
    for template in templates:
        for judge in within(template):
            taken = sum(name.partition("#")[0] == _name(template) for name in named)
            named[_name(template) + f"#{taken + 1}" * bool(taken)] = judge
    return named


def _case_of(row: LocatedMap, case: Case | None) -> Case:
    given = {key: structured(cell(row, key)) for key in ("input", "expected") if cell(row, key)}
    if case is not None and (case.messages or case.turns):
        given.pop("input", None)  # It is only the last message of the case's conversation.
    return replace(case or Case(id=name_of(row), meta=to_data(row)), **given)


def _trace_of(row: LocatedMap) -> Trace:
    if "output" not in row:
        raise NoflukeError("this row has no `output` for the judge", "add that column, or leave out --suite")
    trace = Trace(output=cell(row, "output") if isinstance(row["output"], str) else to_data(row["output"]))
    if cell(row, "tool_calls"):
        try:
            trace.tool_calls = read_calls(cell_data(to_data(row["tool_calls"])))
        except BadTranscript as error:
            raise NoflukeError(str(error), "correct this row's `tool_calls`") from None
    return trace
