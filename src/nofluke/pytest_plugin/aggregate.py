"""Adding up a marked test's trials into one verdict, and the pytest reports that show it."""

from collections import Counter
from typing import Any, Literal

import pytest

from nofluke.analysis.formatting import percent
from nofluke.analysis.summary import Summary
from nofluke.core.data import clip, count
from nofluke.core.results import STATUSES, CaseRecord, RunRecord, Tallies, Tally, TrialRecord
from nofluke.pytest_plugin.attempts import Attempt
from nofluke.reports.text import visible

_CAUSES = 20  # How many causes keep an example trial. The rest share one for each status.
_LISTED = 5  # How many causes a failure message lists.


def blank_report(
    item: pytest.Item, when: Literal["setup", "call"], failure: str | None = None
) -> pytest.TestReport:
    keywords, outcome = dict.fromkeys(item.keywords, 1), ("failed" if failure else "passed")
    return pytest.TestReport(item.nodeid, item.location, keywords, outcome, failure, when)  # type: ignore[arg-type]


class TestAggregate:
    def __init__(self, item: pytest.Function, case: CaseRecord) -> None:
        self._item = item
        self._tally = Tally(case)
        self._trials: Counter[tuple[str, str]] = Counter()  # By status and cause, like the examples.
        self._examples: dict[tuple[str, str], tuple[Attempt, TrialRecord]] = {}
        self._durations: Counter[str] = Counter()
        self._start: float | None = None
        self._stop = 0.0
        self._warnings: set[str] = set()

    def add(self, attempt: Attempt, trial: TrialRecord) -> None:
        self._tally.outcomes.add(trial.status, 1)
        cause = trial.status, trial.reason.partition(": ")[0]
        if cause not in self._examples and len(self._examples) >= _CAUSES:
            cause = trial.status, ""
        self._examples.setdefault(cause, (attempt, trial))
        self._trials[cause] += 1
        self._warnings.update(attempt.log.warnings)
        for phase in attempt.phases:
            self._durations[phase.report.when] += phase.report.duration  # type: ignore[assignment]
        self._start, self._stop = self._start or attempt.setup.report.start, attempt.teardown.report.stop

    @property
    def _summary(self) -> Summary:
        """The summary of a run that holds this test alone."""
        tallies = [self._tally]
        return Summary(RunRecord(id="", suite="", finished=True), Tallies(tallies, tallies, tallies), [])

    def skip_reports(self) -> list[pytest.TestReport]:
        attempt, _ = next(iter(self._examples.values()))
        return [phase.report for phase in (attempt.setup, attempt.call) if phase]

    def reports(self) -> list[pytest.TestReport]:
        """Return the reports of the trial that best explains the verdict. `xfail` is already applied."""
        summary = self._summary
        attempt, trial = self._example(summary)
        setup, shown = attempt.setup.report, (attempt.call or attempt.setup).report
        if summary.verdict == "passed" and trial.status != "passed":  # Its threshold is 0.
            setup, shown = blank_report(self._item, "setup"), blank_report(self._item, "call")
        elif summary.verdict != "passed":
            self._fail(shown, attempt, trial, summary)
        shown.sections = attempt.teardown.report.sections
        shown.user_properties += [
            ("nofluke_verdict", summary.verdict),
            ("nofluke_trials", summary.outcomes.total),
            ("nofluke_passed", summary.outcomes.passed),
        ]
        setup.duration = self._durations["setup"] + self._durations["teardown"]
        if shown is setup and summary.outcomes.ungraded == summary.outcomes.total:
            return [setup]
        if shown is setup:  # The body did run in other trials.
            setup, shown.when = blank_report(self._item, "setup"), "call"
        shown.duration, shown.start, shown.stop = self._durations["call"], self._start or 0, self._stop
        return [setup, shown]

    def _example(self, summary: Summary) -> tuple[Attempt, TrialRecord]:
        blamed = {"passed": ("passed",), "failed": ("failed", "error"), "undecided": ("ungraded",)}

        def fitness(cause: tuple[str, str]) -> tuple[bool, bool, bool, int]:
            attempt, trial = self._examples[cause]
            # An error that `xfail` does not expect comes before the failures that it does.
            red = trial.status != "passed" and any(phase.report.failed for phase in attempt.phases)
            return trial.status in blamed[summary.verdict], trial.status != "passed", red, self._trials[cause]

        return self._examples[max(self._examples, key=fitness)]

    def _fail(
        self, report: pytest.TestReport, attempt: Attempt, trial: TrialRecord, summary: Summary
    ) -> None:
        outcomes = summary.outcomes
        if summary.verdict == "failed" and hasattr(report, "wasxfail") and trial.status != "ungraded":
            return
        vars(report).pop("wasxfail", None)  # An `xfail` expects a failure, and undecided is not one.
        if trial.status == "ungraded" and attempt.call and attempt.call.error is None:
            report.longrepr = attempt.teardown.report.longrepr
        report.outcome = "failed"
        headline = f"{outcomes.passed} of {count(outcomes.total, 'trial')} passed"
        headline = f"undecided, {headline}" if summary.verdict == "undecided" else headline
        details = "\n".join(self._details(summary, trial))
        longrepr: Any = report.longrepr
        if hasattr(longrepr, "addsection") and longrepr.reprcrash:
            longrepr.reprcrash.message = f"{headline}: {longrepr.reprcrash.message}"
            longrepr.addsection("nofluke", details)
        else:
            own = report.longreprtext if trial.status != "passed" and not isinstance(longrepr, tuple) else ""
            report.longrepr = "\n".join(filter(None, [f"{headline}: {own}" if own else headline, details]))

    def _details(self, summary: Summary, example: TrialRecord) -> list[str]:
        assert summary.rate is not None
        outcomes, own_name = summary.outcomes, self._tally.case.id
        reason = summary.reason.replace(f" of {own_name}", "").replace(f"case {own_name}", "test")
        counts = ", ".join(f"{n:,} {status}" for status in STATUSES if (n := getattr(outcomes, status)))
        low, high = map(percent, summary.rate.these_cases)
        lines = [
            f"{summary.verdict.upper()}  {reason}",
            f"{count(outcomes.total, 'trial')}: {counts}. The rate's 95% range is {low} to {high}.",
        ]
        causes = [(cause, trials) for cause, trials in self._trials.most_common() if cause[0] != "passed"]
        for cause, trials in causes[:_LISTED]:
            _, trial = self._examples[cause]
            which = f"trial {trial.index}{', shown above' if trial is example else ''}"
            said = visible(clip(trial.reason.partition("\n")[0], 160))
            lines.append(f"  {trials:,} {trial.status}, such as {which}: {said}")
        if len(causes) > _LISTED:
            lines.append(f"  and {sum(trials for _, trials in causes[_LISTED:]):,} for other reasons")
        if all(result.within_luck for result in summary.gate_results if result.verdict != "passed"):
            lines.append("The threshold was missed by no more than luck explains.")
        return lines

    def note(self, shown: pytest.TestReport) -> dict[str, Any]:
        outcomes, excused = self._tally.outcomes, shown.skipped and hasattr(shown, "wasxfail")
        return {
            "label": self._tally.case.id,
            "verdict": "xfailed" if excused else self._summary.verdict,
            "passed": outcomes.passed,
            "trials": outcomes.total,
            "warnings": sorted(self._warnings),
        }
