"""Running a suite's judge on a file of labelled outputs."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from nofluke.analysis.pairwise import position_bias
from nofluke.analysis.ratings import ratings_in
from nofluke.checks.judge.check import Judge, rubric_of
from nofluke.core.case import Case, Message, chat_in, input_of, variations_of
from nofluke.core.cells import cell_data
from nofluke.core.data import UNSET, structured, text_of, to_data
from nofluke.core.errors import NoflukeError, Ungraded, placed, suggest
from nofluke.core.located import LocatedMap, place_of
from nofluke.core.media import readable
from nofluke.core.parts import Template, fingerprint
from nofluke.core.protocols import Grader, TrialContext
from nofluke.core.references import VALIDATION_TRIAL, leaves
from nofluke.core.results import CaseRecord, Graded
from nofluke.core.score import CheckResult
from nofluke.core.seeds import new_trial
from nofluke.core.trace import Trace
from nofluke.core.trial import current_trial
from nofluke.features.calibrate.analysis import FAIL, PASS, Calibration, Example, Standard
from nofluke.features.calibrate.conversations import messages_in
from nofluke.features.calibrate.label_files import cell, name_of, weight_of, yes_or_no
from nofluke.loading.planning import Planner
from nofluke.loading.suites import Source
from nofluke.processes.activity import Activity
from nofluke.processes.recovery import handover
from nofluke.runner.loop import run_to_end
from nofluke.runner.schedule import all_or_none
from nofluke.runner.sync_executor import SyncExecutor
from nofluke.traces.calls import BadTranscript
from nofluke.traces.reported import read_calls


@dataclass
class _LabelledOutput:
    check: str
    case: Case
    trace: Trace
    judge: Judge
    example: Example  # With no verdict of the judge's yet.


def judge_rows(
    rows: list[LocatedMap], suite: Source, check: str | None, standard: Standard
) -> list[Calibration]:
    planner = Planner(suite, with_agent=False)
    checks, judge = _JudgeChecks(planner), planner.workspace.judge
    place = planner.loaded.place()
    if not checks.by_name or judge is None:
        raise NoflukeError("the suite has no judge check", "add `judge:` and a check that uses it", place)
    if check is not None and check not in checks.by_name:
        raise NoflukeError(f"the suite has no judge check {check!r}", suggest(check, checks.by_name), place)
    outputs = list(checks.outputs(rows, check))
    if not outputs:
        raise NoflukeError("no labelled row is for the judge check", "look at the `check` column")
    if handover.blame.trials():  # Asking again would end this process as it did the last.
        problem = "the judge's own code ended or blocked the process that ran it"
        raise NoflukeError(problem, "fix it, or set `isolate: true` on the judge's agent", place)
    graded = run_to_end(_ask_all(outputs, planner))
    cases = [CaseRecord(id="", trials=1, questions=output.judge.questions()) for output in outputs]
    found = []
    for name in dict.fromkeys(output.check for output in outputs):
        asked = ratings_in(cases, [one for one in graded if one.grades[0].check == name])
        bias = position_bias(asked.all())
        calibration = Calibration(
            examples=[output.example for output in outputs if output.check == name],
            standard=standard,
            check=name,
            judge=judge.record["fingerprint"],
            judge_name=judge.record["name"],
            models=asked.models,
            rubrics=checks.rubrics(name),
            same_in_both_orders=bias.consistency if bias else None,
            cost=asked.cost,
            warnings=list(planner.workspace.warnings),
        )
        found.append(calibration)
    return found


async def _ask_all(outputs: list[_LabelledOutput], planner: Planner) -> list[Graded]:
    """Ask the judge about each output, and fill in its verdict. Each counts as a case with one trial."""
    queue, suite, graded = enumerate(outputs), planner.loaded.suite, []

    async def work() -> None:
        executor = SyncExecutor()
        try:
            for index, output in queue:
                trial = new_trial("calibration", "0", index)
                context = TrialContext(
                    output.case, trial, planner.workspace, executor, suite.timeout, output.trace
                )
                current_trial.set(trial)
                activity = Activity((0, index, 0), context)
                activity.begin(0, suite.timeout)
                try:
                    score = await output.judge.evaluate(context)
                    output.example.judge, output.example.reason = PASS if score.passed else FAIL, score.reason
                except Ungraded as error:
                    output.example.reason = str(error)
                finally:
                    activity.end()
                result = CheckResult(output.check, None, None, "", context.judgements)
                graded.append(Graded(index, 0, [result]))
        finally:
            executor.close()

    async with planner.workspace.cleanup:
        await all_or_none([asyncio.create_task(work()) for _ in range(suite.concurrency)])
    return graded


class _JudgeChecks:
    """A suite's judge checks, by the names that a run gives their questions."""

    def __init__(self, planner: Planner) -> None:
        self._workspace = planner.workspace
        self._cases = {case.id: variations_of(case.case)[0] for case in planner.cases}
        self._by_case = {case.id: _named(case.checks) for case in planner.cases}
        self.by_name: dict[str, dict[str, Template[Grader]]] = {}  # Each with its distinct forms.
        for named in self._by_case.values():
            for name, template in named.items():
                self.by_name.setdefault(name, {})[fingerprint(template)] = template
        checks = (check for case in planner.cases for check in case.checks)
        self._people = {_name(one) for one in checks if one.cls.key.endswith("human")} - self.by_name.keys()

    def rubrics(self, name: str) -> list[str]:
        return sorted({rubric_of(one.fields, self._workspace) for one in self.by_name[name].values()})

    def outputs(self, rows: list[LocatedMap], check: str | None) -> Iterator[_LabelledOutput]:
        """Yield an output for each row, except rows for a `human` check or for a check other than `check`."""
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

    def _output(self, name: str, row: LocatedMap) -> _LabelledOutput:
        case_id = cell(row, "case").strip()
        template = self._by_case.get(case_id, {}).get(name) or self._shared(name)
        trace, case = _trace_of(row), _case_of(row, self._cases.get(case_id))
        if messages := messages_in(cell(row, "conversation")):
            case = _with_conversation(case, trace, messages)
        if "grounded_in" in template.fields and "context" in row:
            template = replace(
                template, fields={**template.fields, "grounded_in": {"text": _context_of(row)}}
            )
        judge = self._bound(template, case, self._other(template, case, row))
        if judge.grounding and judge.grounding.paths:
            problem = "this row has no context to hold its output against"
            raise NoflukeError(problem, "put it in a column named `context`")
        judge.admit(case)
        # An exported row answers its question, so under `not_judge` its yes is a fail.
        is_inverse = judge.negated and "question" in row and "trial" in row
        human = PASS if yes_or_no(row) != is_inverse else FAIL
        example = Example(name=name_of(row), human=human, judge=None, weight=weight_of(row))
        return _LabelledOutput(name, case, trace, judge, example)

    def _shared(self, name: str) -> Template[Grader]:
        if name not in self.by_name:
            raise NoflukeError(f"the suite has no judge check {name!r}", suggest(name, self.by_name))
        if len(self.by_name[name]) > 1:
            problem = f"the check {name} differs from case to case, and this row is for none of the cases"
            raise NoflukeError(problem, "put the id of one in a `case` column")
        return next(iter(self.by_name[name].values()))

    def _other(self, template: Template[Grader], case: Case, row: LocatedMap) -> Any:
        """Return the output to compare with, which in a run would be the baseline's or a variant's."""
        if "other" in row:
            return cell(row, "other")
        if "baseline" not in template.roots and "pairwise" not in template.fields:
            return UNSET
        with suppress(NoflukeError):  # Unless the check names the other output itself.
            if not template.bind(self._workspace, case, VALIDATION_TRIAL).questions()[0].against:
                return None
        raise NoflukeError("this row has no output to compare with", "put it in a column named `other`")

    def _bound(self, template: Template[Grader], case: Case, other: Any) -> Judge:
        """Return the check without `at`, `turn` and the like: the file holds only the graded part."""
        fields = dict(template.fields)
        for key, value in template.fields.items():
            if getattr(value, "root", "") == "baseline":
                fields[key] = replace(value, narrow=lambda saved: saved)
        judge = replace(template, fields=fields).bind(self._workspace, case, VALIDATION_TRIAL, other)
        assert isinstance(judge, Judge)
        judge.at = judge.extract = judge.in_file = judge.turn = None
        judge.of = "output"
        if judge.variant is not None:
            judge.variant, judge.pairwise = None, other
        return judge


def _name(template: Template[Grader]) -> str:
    return str(template.fields.get("name") or template.cls.key)


def _named(templates: list[Template[Grader]]) -> dict[str, Template[Grader]]:
    """Return the judge checks in these, by name. A second one of the same name is NAME#2."""
    named: dict[str, Template[Grader]] = {}
    for template in templates:
        name = _name(template)
        for judge in _judges_in(template):
            taken = sum(other.partition("#")[0] == name for other in named)
            named[f"{name}#{taken + 1}" if taken else name] = judge
    return named


def _judges_in(template: Template[Grader]) -> Iterator[Template[Grader]]:
    if issubclass(template.cls, Judge):
        yield template
    for inner in leaves(template.fields):
        if isinstance(inner, Template):
            yield from _judges_in(inner)


def _case_of(row: LocatedMap, case: Case | None) -> Case:
    given = {key: structured(cell(row, key)) for key in ("input", "expected") if cell(row, key)}
    if case is not None and (case.messages or case.turns):
        given.pop("input", None)  # It is only the last message of the case's conversation.
    return replace(case or Case(id=name_of(row), meta=to_data(row)), **given)


def _with_conversation(case: Case, trace: Trace, messages: list[Message]) -> Case:
    """Put a row's conversation where the judge looks for it, and return the case."""
    if case.messages is not None:  # The suite's copy also has the images.
        asked = [text_of(readable(input_of(variation))) for variation in variations_of(case)]
        said = [message["content"] for message in messages if message["role"] == "user"]
        return variations_of(case)[asked.index(said[-1])] if said and said[-1] in asked else case
    trace.messages = messages
    if case.turns or chat_in(case.input) or sum(message["role"] == "user" for message in messages) > 1:
        return case
    return replace(case, input=UNSET, messages=messages)


def _context_of(row: LocatedMap) -> Any:
    return cell(row, "context") if isinstance(row["context"], str) else row["context"]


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
