"""`nofluke baseline`: a run to a file that is fit to commit."""

import json
from pathlib import Path
from typing import Any

from nofluke.analysis.sides import Side, figures_to_data
from nofluke.core.data import count
from nofluke.core.errors import NoflukeError
from nofluke.files.columns import Columns
from nofluke.files.text import read_text, shown
from nofluke.loading.baselines import FORMAT, read_baseline
from nofluke.reports.exports import replacing
from nofluke.reports.result import Result
from nofluke.workflows.results import is_baseline_file, open_result
from nofluke.workflows.saved_outputs import side_to_save

_ENOUGH_TRIALS = 10


def save_baseline(
    wanted: str, store: Path, target: Path, columns: Columns | None = None
) -> tuple[Side, list[str]]:
    """Returns what was saved, and warnings."""
    replacing_one = _is_baseline(target)
    with open_result(wanted, store, columns) as result:
        run = result.summary.run
        if replacing_one and run.rounds and run.rounds[0] < _ENOUGH_TRIALS:
            problem = f"`trials: auto` gave run {run.id} only {run.rounds[0]} trials a case"
            fix = "run the suite with --trials 20, and save that"
            raise NoflukeError(f"{problem}, too few for the gate to notice a broken case", fix)
        side = read_baseline(Path(wanted)) if is_baseline_file(wanted) else side_to_save(result)
        head = {"format": FORMAT, "baseline": run.id, "suite": run.suite, "git_commit": run.git_commit}
        cases = sorted(map(figures_to_data, side.cases.values()), key=lambda case: str(case["id"]))
        with replacing(target) as file:
            file.write(_layout(head | ({"judge": side.judge} if side.judge else {}), cases))
        return side, _warnings(result, side)


def _is_baseline(target: Path) -> bool:
    """Refuses any other file. One with a merge conflict in it is still ours to replace."""
    if target.suffix.lower() != ".json":
        raise NoflukeError(f"{shown(target)} is no name for a baseline file", "end it in .json")
    text = read_text(target) if target.is_file() else ""
    try:
        is_ours = "baseline" in json.loads(text)
    except (ValueError, TypeError, RecursionError):
        is_ours = '"baseline"' in text[:4000]
    if text.strip() and not is_ours:
        raise NoflukeError(
            f"{shown(target)} exists, and is not a baseline", "choose another name, or remove it"
        )
    return is_ours


def _layout(head: dict[str, Any], cases: list[dict[str, Any]]) -> str:
    """JSON with one fact on each line, so that a pull request shows what moved."""

    def line(key: str, value: Any, indent: int) -> str:
        return f'{" " * indent}"{key}": {json.dumps(value, ensure_ascii=False)}'

    blocks = ["    {\n" + ",\n".join(line(*item, 6) for item in case.items()) + "\n    }" for case in cases]
    fields = [*(line(*item, 2) for item in head.items()), '  "cases": [\n' + ",\n".join(blocks) + "\n  ]"]
    return "{\n" + ",\n".join(fields) + "\n}\n"


def _warnings(result: Result, side: Side) -> list[str]:
    run, cases, warnings = result.summary.run, side.cases.values(), []
    fewest = min(case.outcomes.total for case in cases)
    if run.rounds:
        warnings.append(
            f"`trials: auto` left only {fewest} unbiased trials a case; save a run made with --trials 20"
        )
    elif fewest < _ENOUGH_TRIALS:
        warnings.append(
            f"with {count(fewest, 'trial')} a case, the gate may miss a broken one; 20 make a good baseline"
        )
    if run.selection.get("cases") or run.selection.get("tags"):
        warnings.append(
            "this run had only some of the suite's cases, so the baseline does not cover the others"
        )
    if broken := [case for case in cases if not case.outcomes.passed and not case.holdout]:
        warnings.append(
            f"{count(len(broken), 'case')} never passed, such as {broken[0].id}; the gate will allow that"
        )
    compared = {tally.case.id for tally in result.summary.visible if tally.case.baseline_checks}
    visible = result.summary.visible
    if changed := [
        t.case.id
        for t in visible
        if t.case.id in compared
        and not t.case.rival_checks
        and t.case.id in side.cases
        and side.cases[t.case.id].outcomes.passed > t.outcomes.passed
    ]:
        cases_text = f"{count(len(changed), 'case')}, such as {changed[0]},"
        warnings.append(f"answers of {cases_text} that failed against the old baseline now count as right")
    if loose := [c for c in cases if c.id in compared and 0 < c.outcomes.passed < 0.8 * c.outcomes.total]:
        passes = f"{loose[0].outcomes.passed} of {loose[0].outcomes.total} trials of {loose[0].id}"
        warnings.append(f"only {passes} pass against its own saved outputs, so the gate will expect no more")
    if ungraded := sum(case.outcomes.ungraded for case in cases):
        warnings.append(f"{count(ungraded, 'ungraded trial')} may leave later comparisons undecided")
    return warnings
