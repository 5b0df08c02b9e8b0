"""Reads what a stored run's judge and comparisons need. A run with neither never loads this module."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

from nofluke.analysis.baseline_entries import baseline_of
from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.gated import GatedComparison
from nofluke.analysis.judges import Judges
from nofluke.analysis.pairwise import pairwise_result
from nofluke.analysis.ratings import Ratings, ratings_in
from nofluke.analysis.run_rules import RunRules
from nofluke.analysis.snapshots import RunSnapshot, snapshot_of
from nofluke.core.data import clip, text_of
from nofluke.core.fingerprints import USER, only
from nofluke.core.results import CaseRecord, Cause, RunRecord, Tallies, Tally
from nofluke.store.labels import labels_of
from nofluke.store.store import Store
from nofluke.store.tallies import tallies_of
from nofluke.store.trials import grades_of, one_trial


def comparisons_of(
    store: Store, rules: RunRules, tallies: Tallies
) -> tuple[GatedComparison | None, SnapshotComparison | None, Judges | None]:
    """Compare a run with its baseline and its first variant, and read its judges, where it has them."""
    run, cases, judges = rules.run, [tally.case for tally in tallies.whole], None
    ratings = ratings_of(store, run, cases)
    if any(case.questions for case in cases):
        judges = Judges(run, tallies.fixed, ratings, labels_of(store, run))
    this = cache(lambda: snapshot_with_examples(store, run, tallies, ratings))

    def against(other: RunSnapshot, kind: Literal["baseline", "variant"], among: int) -> GatedComparison:
        pairwise = pairwise_result(kind, ratings.all(), cases, among)
        return GatedComparison(other, this(), among=among, pairwise=pairwise)

    against_baseline = against_first = None
    if baseline := baseline_of(run, tallies):
        against_baseline = against(baseline, "baseline", _gated_variants(run))
    if run.variants_run > 1 and not run.is_first_variant and not run.race:
        reference = store.find_run(run.reference_run or run.group[0])
        first = snapshot_with_examples(store, reference, tallies_of(store, reference))
        for case_id in first.cases.keys() & this().cases.keys():  # Variants may differ in their user.
            theirs, ours = first.cases[case_id].fingerprints, this().cases[case_id].fingerprints
            theirs.pop(USER, None)
            theirs |= only(ours, (USER,))
        against_first = rules.compare(first, this()) or against(first, "variant", run.variants_run - 1)
    return against_baseline, against_first, judges


def _gated_variants(run: RunRecord) -> int:
    """Return how many variants share the chance of a false alarm. In a race, only the finalists are gated."""
    return int(run.race.get("finalists", 1)) if run.race else run.variants_run


def ratings_of(store: Store, run: RunRecord, cases: Sequence[CaseRecord]) -> Ratings:
    """Return how judges and people answered the questions of a run's checks."""
    return ratings_in(cases, grades_of(store, run) if any(case.questions for case in cases) else ())


def judge_identity(record: dict[str, Any], ratings: Ratings) -> dict[str, Any] | None:
    """Return what identifies a judge in a comparison, or None if it was never asked."""
    known = {key: record[key] for key in ("name", "fingerprint", "content") if key in record}
    return known | {"models": ratings.models} if ratings.given_by("judge") else None


def snapshot_with_examples(
    store: Store, run: RunRecord, tallies: Tallies, ratings: Ratings | None = None
) -> RunSnapshot:
    """Return a run's snapshot, with its judge and an example of each case's commonest failure."""
    snapshot = snapshot_of(run, tallies)
    if run.judge is not None:
        ratings = ratings or ratings_of(store, run, [tally.case for tally in tallies.whole])
        snapshot.judge = judge_identity(run.judge, ratings)
    for position, tally in enumerate(tallies.whole):
        stats = snapshot.cases[tally.case.id]
        if any(question.by == "judge" for question in tally.case.questions):
            stats.judge = snapshot.judge
        if (cause := commonest_cause(tally)) and not tally.case.holdout:
            trial = one_trial(store, run, position, cause.example)
            stats.failure = {
                "reason": clip(cause.reason, 300),
                "output": excerpt(trial and trial.trace.output),
            }
    return snapshot


def commonest_cause(tally: Tally) -> Cause | None:
    causes = [cause for (status, _), cause in tally.causes.items() if status != "ungraded"]
    return max(causes, key=lambda cause: cause.trials, default=None)


def excerpt(output: Any) -> str | None:
    return None if output is None else clip(text_of(output), 300)
