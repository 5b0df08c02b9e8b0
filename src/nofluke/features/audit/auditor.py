"""Carries out an audit: grades the agent's answers and the probes, asks the judge, and suggests checks."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from nofluke.core.data import clip, count, text_of
from nofluke.core.plan import PlannedCase, PlannedCheck
from nofluke.core.results import TrialRecord
from nofluke.features.audit.answers import AgentRecord, Answers
from nofluke.features.audit.findings import CaseFindings, CheckFindings, JudgeUse, Outcome
from nofluke.features.audit.grading import Grading, status_of, waiting_for_judge
from nofluke.features.audit.probes import Probe, Probes
from nofluke.features.audit.right_answers import is_right, refuses
from nofluke.features.audit.suggestions import Suggester
from nofluke.runner.budget import CostLimit
from nofluke.runner.sync_executor import SyncExecutor

_GUARDS = ("not_", "max_", "no_tool_errors", "called_before")  # How the keys of such checks start.


@dataclass
class Auditor:
    """Call `grade_for_free`, then `ask_judge` if it may be paid, and then `conclude`."""

    grading: Grading
    pool: list[PlannedCase]  # The cases that probes may be made from.
    cases: list[PlannedCase]  # Those of them to audit.
    places: dict[str, list[str | None]]  # Where each case's checks are written.
    answers: Answers | None
    judge: JudgeUse = field(default_factory=JudgeUse)
    _records: defaultdict[str, AgentRecord] = field(default_factory=lambda: defaultdict(AgentRecord))
    _graded: dict[str, list[Probe]] = field(default_factory=dict)

    async def grade_for_free(self) -> None:
        await self.grading.for_each(self.pool, self._grade_agent)
        self._probes = Probes(self.pool, self._records)
        await self.grading.for_each(self.cases, self._grade_probes)
        for planned in self.cases:
            for probe in self._graded[planned.id]:
                asking = (planned.checks[position] for position in waiting_for_judge(probe.answer))
                self.judge.calls_needed += sum(map(_most_calls, asking))

    async def _grade_agent(self, planned: PlannedCase, executor: SyncExecutor) -> None:
        for answer in self.answers.of(planned) if self.answers else ():
            self._records[planned.id].add(answer, await self.grading.grade(planned, answer, executor))

    async def _grade_probes(self, planned: PlannedCase, executor: SyncExecutor) -> None:
        # One after another, since they have one trial's id, and a fixture may name things after it.
        self._graded[planned.id] = list(self._probes.of(planned))
        for probe in self._graded[planned.id]:
            await self.grading.grade(planned, probe.answer, executor, did_nothing=probe.did_nothing)

    async def ask_judge(self, max_cost: float | None, announce: Callable[[str], None]) -> None:
        """Have the judge grade the probes that every other check let through."""
        if not self.judge.calls_needed:
            return
        announce(f"Asking the judge: at most {count(self.judge.calls_needed, 'call')}.")
        self.grading.bring_in_judge()
        self.judge.was_asked = True
        budget = None if max_cost is None else CostLimit(max_cost, pays_agent=False)

        async def ask_about_case(planned: PlannedCase, executor: SyncExecutor) -> None:
            for probe in self._graded[planned.id]:
                if not waiting_for_judge(probe.answer):
                    continue
                if budget and not await budget.admit():
                    self.grading.workspace.warn(f"the judge was stopped at --max-cost {max_cost:g}")
                    return
                trial = await self._ask_about(probe, executor)
                if budget:
                    budget.charge(trial)

        await self.grading.for_each(self.cases, ask_about_case)

    async def _ask_about(self, probe: Probe, executor: SyncExecutor) -> TrialRecord:
        """Ask the judge about one probe, and return a trial that holds what that cost."""
        answer, positions = probe.answer, waiting_for_judge(probe.answer)
        for position in positions:
            del answer.grades[position]
        status = await self.grading.grade(probe.planned, answer, executor, did_nothing=probe.did_nothing)
        grades = [answer.grades[position] for position in positions]
        for judgement in (one for result in grades for one in result.judgements):
            self.judge.calls += len(judgement["replies"])
            known, more = self.judge.cost, judgement["cost"]
            self.judge.cost = None if known is None or more is None else round(known + more, 12)
        return TrialRecord(0, 0, 0, status, None, "", grades, answer.trace)

    async def conclude(self) -> tuple[list[CaseFindings], list[CheckFindings]]:
        self._agent_helps = any(one.passing and not refuses(one) for one in self._records.values())
        cases = {planned.id: self._case_findings(planned) for planned in self.cases}
        suggester = Suggester(self.grading)

        async def suggest(planned: PlannedCase, executor: SyncExecutor) -> None:
            found, passed = cases[planned.id], self._records[planned.id].passed_trials
            holes = [probe for probe in self._graded[planned.id] if found.outcomes[probe.name] == "fooled"]
            if not holes:
                return
            answers = self.answers.of(planned) if self.answers else ()
            passing = [answer for answer in answers if answer.trial.index in passed]
            found.answers = {probe.name: clip(text_of(probe.answer.trace.output), 200) for probe in holes}
            others = self._probes.other_values(planned)
            found.suggestions = await suggester.close(holes, passing, others, executor)

        await self.grading.for_each(self.cases, suggest)
        return list(cases.values()), self._check_findings(cases)

    def _case_findings(self, planned: PlannedCase) -> CaseFindings:
        outcomes = {probe.name: self._outcome(probe) for probe in self._graded[planned.id]}
        return CaseFindings(planned.id, outcomes, self._records[planned.id].outcomes)

    def _outcome(self, probe: Probe) -> Outcome:
        status = status_of(probe.answer)
        if status != "passed":
            return "open" if status == "ungraded" else "caught"
        record = self._records[probe.planned.id]
        return "right" if is_right(probe, record, agent_also_helps=self._agent_helps) else "fooled"

    def _check_findings(self, cases: dict[str, CaseFindings]) -> list[CheckFindings]:
        checks: dict[tuple[str, str | None], CheckFindings] = {}
        for planned in self.cases:
            outcomes = cases[planned.id].outcomes
            wrong = [probe for probe in self._graded[planned.id] if outcomes[probe.name] != "right"]
            for position, place in enumerate(self.places[planned.id]):
                check = planned.checks[position]
                if (key := (check.name, place)) not in checks:
                    checks[key] = CheckFindings(check.name, place, _is_guard(check))
                for probe in wrong:
                    checks[key].add(probe.answer.grades[position])
        return list(checks.values())


def _most_calls(check: PlannedCheck) -> int:
    """Return how many calls to the judge a check takes. Against `$baseline`, it may try each saved output."""
    calls = sum(question.calls for question in check.questions)
    is_pairwise = any(question.against for question in check.questions)
    return calls if is_pairwise else calls * len(getattr(check.check, "outputs", [None]))


def _is_guard(check: PlannedCheck) -> bool:
    return check.sample is not None and check.sample.key.startswith(_GUARDS)
