"""Gates that keep a run from passing on cases or checks that it skipped."""

from collections.abc import Iterator, Sequence

from nofluke.analysis.gates import GateResult
from nofluke.analysis.gates.thresholds import unused_thresholds
from nofluke.analysis.run_rules import RunRules
from nofluke.core.data import count
from nofluke.core.fingerprints import USER
from nofluke.core.gate import Gate
from nofluke.core.results import CaseRecord, RunRecord, Tally


def skipped_case_results(gate: Gate, tallies: Sequence[Tally]) -> Iterator[GateResult]:
    """Leave a threshold undecided if the run selected its cases, but `when` skipped them all."""
    unselected = unused_thresholds(gate, tallies)
    for name in unused_thresholds(gate, [tally for tally in tallies if not tally.case.skipped]):
        if name not in unselected:
            why = f"the {name} has a threshold, but `when` skipped all its cases"
            yield GateResult("undecided", f"{why}; fix the cases that they wait for, or remove the threshold")


def skipped_check_results(rules: RunRules, gate: Gate, ran: Sequence[Tally]) -> Iterator[GateResult]:
    """Leave the run undecided where a check had no output to compare with, and so passed unseen."""
    run = rules.run
    questions = (question for tally in ran for question in tally.case.questions)
    if run.is_first_variant and any(one.against == "variant" for one in questions):
        return  # It is what the other variants' pairwise checks compare with.
    for name in gate.checks:
        if any(name in tally.case.skipped_checks for tally in ran):
            why = f"the check {name} has a threshold, but had no output to compare with"
            yield GateResult("undecided", why)
    skipping = [tally for tally in ran if tally.case.skipped_checks]
    if unchecked := [tally.case for tally in skipping if _is_unchecked(tally.case)]:
        why = "because there is no saved output"
        if unchecked[0].holdout:
            why += " (held-out ones have none)"
        yield GateResult("undecided", f"every check of {count(len(unchecked), 'case')} was skipped {why}")
    elif not rules.own_variants:  # Its control skips the same checks, and only the gain is judged.
        passing = [tally.case for tally in skipping if tally.outcomes.passed]
        reasons = dict.fromkeys(reason for case in passing for reason in _avoidable_skips(run, case))
        yield from (GateResult("undecided", reason) for reason in reasons)


def _is_unchecked(case: CaseRecord) -> bool:
    """Tell whether every check was skipped, apart from the one that a simulated user adds."""
    return len(case.skipped_checks) == len(case.checks) - (USER in case.fingerprints)


def _avoidable_skips(run: RunRecord, case: CaseRecord) -> Iterator[str]:
    """Say which of a case's skipped checks could have been made, and how."""
    for question in case.questions:
        was_skipped = case.checks[question.position] in case.skipped_checks
        if was_skipped and question.variant not in (None, run.variant):
            yield f"a `pairwise` check was skipped; run --variant {question.variant} and then another"
    if not any(case.checks[position] in case.skipped_checks for position in case.baseline_checks):
        return
    if run.baseline is None:
        fix = "add `baseline: FILE` to the gate, and run `nofluke accept`"
        yield f"checks against $baseline were skipped, as there is none; {fix}"
    elif _lacks_outputs(case):
        label = run.baseline["label"]
        yield f"checks against $baseline were skipped, as {label} lacks outputs; save it from a stored run"


def _lacks_outputs(case: CaseRecord) -> bool:
    """Tell whether an output is missing. A new, edited, held-out or never passing case has none anyway."""
    if case.holdout or not case.baseline or not case.baseline["passed"]:
        return False
    return case.baseline.get("fingerprints", {}).get("input") in (None, case.fingerprints.get("input"))
