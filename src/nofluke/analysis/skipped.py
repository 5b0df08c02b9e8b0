"""What a gate makes of the checks and the cases that a run had to skip."""

from collections.abc import Iterator, Sequence

from nofluke.analysis.gates import Ruling, idle_gates
from nofluke.core.data import count
from nofluke.core.gate import Gate
from nofluke.core.results import CaseRecord, RunRecord, Tally


def skipped_case_rulings(gate: Gate, tallies: Sequence[Tally]) -> Iterator[Ruling]:
    """Leave a bar undecided if the run chose its cases, and `when` then skipped them all."""
    unchosen = idle_gates(gate, tallies)
    for name in idle_gates(gate, [tally for tally in tallies if not tally.case.skipped]):
        if name not in unchosen:
            fix = "fix the cases that they wait for, or remove the bar"
            yield Ruling("undecided", f"the {name} has a bar, but `when` skipped all its cases; {fix}")


def skipped_check_rulings(run: RunRecord, gate: Gate, ran: Sequence[Tally]) -> Iterator[Ruling]:
    """Leave the run undecided where a check had no output to compare with, and so passed unseen."""
    opinions = (opinion for tally in ran for opinion in tally.case.opinions)
    if run.is_first_variant and any(one.rival == "variant" for one in opinions):
        return  # It is what the other variants' pairwise checks compare with.
    for name in gate.checks:
        if any(name in tally.case.skipped_checks for tally in ran):
            yield Ruling("undecided", f"the check {name} has a bar, but had no output to compare with")
    skipping = [tally for tally in ran if tally.case.skipped_checks]
    if unchecked := [t.case for t in skipping if len(t.case.skipped_checks) == len(t.case.checks)]:
        why = "for want of a saved output" + " (held-out ones have none)" * unchecked[0].holdout
        yield Ruling("undecided", f"every check of {count(len(unchecked), 'case')} was skipped {why}")
    elif not run.contest:  # There both sides skip the same checks, and only the gain is judged.
        passing = [tally.case for tally in skipping if tally.outcomes.passed]
        reasons = dict.fromkeys(reason for case in passing for reason in _needless_skips(run, case))
        yield from (Ruling("undecided", reason) for reason in reasons)


def _needless_skips(run: RunRecord, case: CaseRecord) -> Iterator[str]:
    """Say which of a case's skipped checks could have been made, and how."""
    for opinion in case.opinions:
        if (
            opinion.variant not in (None, run.variant)
            and case.checks[opinion.position] in case.skipped_checks
        ):
            yield f"a `pairwise` check was skipped; run --variant {opinion.variant} and then another"
    if not any(case.checks[position] in case.skipped_checks for position in case.baseline_checks):
        return
    if run.baseline is None:
        fix = "add `baseline: FILE` to the gate, and run `nofluke accept`"
        yield f"checks against $baseline were skipped, as there is none; {fix}"
    elif _lacks_outputs(case):
        label = run.baseline["label"]
        yield f"checks against $baseline were skipped, as {label} lacks outputs; save it from a stored run"


def _lacks_outputs(case: CaseRecord) -> bool:
    """A case that is new, reworded, held out or never passed has no saved output by design."""
    if case.holdout or not case.baseline or not case.baseline["passed"]:
        return False
    return case.baseline.get("fingerprints", {}).get("input") in (None, case.fingerprints.get("input"))
