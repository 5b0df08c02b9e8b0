"""Holding a plan to its baseline: which cases it covers, and what `trials: auto` starts them with."""

from dataclasses import dataclass, field
from typing import Any

from nofluke.analysis.sides import Side, difference_between, figures_to_data, masked
from nofluke.core.data import digest
from nofluke.core.fingerprints import Fingerprints, differs
from nofluke.core.plan import Plan
from nofluke.core.suite import DEFAULT_TRIALS
from nofluke.files.columns import Columns
from nofluke.loading.counts import fewest_trials
from nofluke.stats.decision import first_rounds


@dataclass
class Baseline:
    side: Side  # With no cases if its file does not exist yet.
    source: str | None  # What `--baseline` named: a run's id, or a path relative to the store.
    store_flag: list[str]  # For the command that saves it.
    # What `--columns` said of a file of outcomes.
    columns: Columns | None = field(default=None, kw_only=True)

    def outputs(self, case_id: str, question: Fingerprints) -> list[Any]:
        """Answers to another question are no use."""
        saved = self.side.cases.get(case_id)
        return saved.outputs if saved and not differs(saved.fingerprints, question, "input") else []


def hold_to_baseline(plan: Plan, baseline: Baseline, suite_ids: set[str], *, adaptive: bool) -> None:
    saved, covered = baseline.side.cases, []
    plan.baseline = {
        "label": baseline.side.label,
        "source": baseline.source,
        "store_flag": baseline.store_flag,
        "run": baseline.side.run,
        "judge": baseline.side.judge,
        "digest": digest([figures_to_data(case) for case in saved.values()]) if saved else None,
        "absent": [case.id for case in saved.values() if case.id not in suite_ids and not case.holdout],
        **({"columns": baseline.columns} if baseline.columns else {}),
    }
    for planned in plan.cases:
        if old := saved.get(planned.id) or saved.get(masked(planned.id)):
            planned.baseline = {key: value for key, value in figures_to_data(old).items() if key != "outputs"}
            if not difference_between(old.fingerprints, planned.fingerprints):
                covered.append(planned)
    if adaptive and covered:
        first = first_rounds(len(covered))
        plan.rounds = [first, first]
        for planned in plan.cases:
            planned.trials = max(DEFAULT_TRIALS, fewest_trials(planned, plan.suite.gate))
        for planned in covered:
            planned.trials = planned.fixed = max(first, fewest_trials(planned, plan.suite.gate))
