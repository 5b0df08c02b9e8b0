"""Shows an audit's findings, in the terminal and as JSON."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from nofluke.analysis.formatting import percent
from nofluke.core.data import count
from nofluke.core.secrets import redact_data
from nofluke.features.audit.findings import CheckFindings, Findings, Floor, some_of
from nofluke.features.audit.probes import PROBES
from nofluke.reports.documents import FORMAT
from nofluke.reports.text import coloured, cut, dollars, more_line, plain, sections, warning_line

_ROWS = 10


def audit_document(found: Findings) -> dict[str, Any]:
    """Return what `nofluke audit --json` prints."""
    agent = {"pass_rate": found.agent_rate, "trials": found.agent.total, **asdict(found.agent)}
    cases = [
        {
            "id": case.id,
            "fooled_by": case.probes("fooled"),
            **{outcome: case.probes(outcome) for outcome in ("caught", "right", "open")},
            "passes_all": case.passes_all,
            "answers": case.answers,
            "suggestions": [asdict(one) for one in case.suggestions],
        }
        for case in found.cases
    ]
    document = {
        "format": FORMAT,
        "suite": found.suite,
        "run": found.run,
        "verdict": found.verdict,
        "reason": found.reason,
        "agent": agent if found.agent.total else None,
        "floors": {name: floor.rate for name, floor in found.floors.items()},
        "probes": {name: {"cases": floor.cases, **floor._asdict()} for name, floor in found.floors.items()},
        "cases": cases,
        "checks": [_check_document(check) for check in found.checks],
        "judge": asdict(found.judge),
        "left_out": {"held_out": found.held_out, "quarantined": found.quarantined},
        "warnings": list(_warnings(found)),
    }
    return dict(redact_data(document))


def _check_document(check: CheckFindings) -> dict[str, Any]:
    return {
        "name": check.name,
        "place": check.place,
        "state": check.state,
        "passed": check.grades["passed"],
        "failed": check.grades["failed"],
        "not_run": check.grades["ungraded"] + check.grades["skipped"],
        "reason": check.why_not_run if check.state == "not_run" else None,
    }


def audit_lines(found: Findings, *, verbose: bool) -> Iterator[RenderableType]:
    source = f", with the answers of run {found.run}" if found.run else ""
    yield plain(f"Audit of {found.suite}: {count(len(found.cases), 'case')}{source}", "bold")
    yield ""
    yield _floors_table(found)
    yield from sections(
        _listed("Fooled cases", list(_fooled_cases(found, verbose)), verbose),
        _listed("Checks that nothing made fail", list(_never_failed(found)), verbose),
        _listed("Checks that did not run on every wrong answer", list(_not_run(found)), verbose),
        _listed("Checks that would close the holes", list(_suggestions(found, verbose)), verbose),
        _notes(found),
        map(warning_line, _warnings(found)),
        [Text.assemble(coloured(found.verdict, loud=True), "  ", plain(found.reason))],
    )


def _floors_table(found: Findings) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column("answer")
    table.add_column("pass rate", justify="right")
    table.add_column("passed")
    table.add_column("")
    if (rate := found.agent_rate) is not None:
        passed = f"{found.agent.passed:,} of {count(found.agent.total, 'trial')}"
        ungraded = f", {found.agent.ungraded:,} ungraded" if found.agent.ungraded else ""
        table.add_row("the agent's", percent(rate), passed + ungraded, "", style="bold")
    for name, floor in found.floors.items():
        rate_text = " to ".join(dict.fromkeys(map(percent, floor.bounds)))
        style = "red" if floor.fooled else ""
        table.add_row(name, Text(rate_text, style), _passed_text(floor), Text(PROBES[name], "dim"))
    return table


def _passed_text(floor: Floor) -> str:
    parts = [f"{floor.passed:,} of {count(floor.cases, 'case')}"]
    if floor.right:
        parts.append(f"{floor.right:,} rightly")
    if floor.open:
        parts.append(f"{floor.open:,} ungraded")
    return ", ".join(parts)


def _listed(heading: str, rows: list[Text], verbose: bool) -> Iterator[Text]:
    if rows:
        yield plain(heading, "bold")
    yield from rows if verbose else rows[:_ROWS]
    if not verbose and len(rows) > _ROWS:
        yield Text.assemble("  ", more_line(len(rows) - _ROWS))


def _fooled_cases(found: Findings, verbose: bool) -> Iterator[Text]:
    cases = [case for case in found.cases if case.probes("fooled")]
    width = min(30, max((len(case.id) for case in cases), default=0))
    for case in sorted(cases, key=lambda case: (not case.passes_all, -len(case.probes("fooled")))):
        probes = "every wrong answer" if case.passes_all else ", ".join(case.probes("fooled"))
        yield plain(f"  {case.id:<{width}}  {probes}")
        if verbose:
            yield from (cut(f"    {name}: {text!r}", "dim") for name, text in case.answers.items())


def _named(check: CheckFindings) -> str:
    return f"{check.name} ({check.place})" if check.place else check.name


def _never_failed(found: Findings) -> Iterator[Text]:
    for check in sorted(found.checks, key=lambda check: check.is_guard):
        if check.state == "never_failed":
            note = ", as expected of a guard" if check.is_guard else ""
            yield plain(f"  {_named(check)} passed {count(check.grades['passed'], 'wrong answer')}{note}")


def _not_run(found: Findings) -> Iterator[Text]:
    for check in found.checks:
        if check.state == "not_run" or check.grades["ungraded"]:
            yield cut(f"  {_named(check)}: {check.why_not_run}")


@dataclass
class _Fix:
    """One suggested check, and all the cases that it is suggested for."""

    cases: list[str] = field(default_factory=list)
    closes: set[str] = field(default_factory=set)
    answers: list[int] = field(default_factory=list)  # How many it was tried on, in each case.


def _suggestions(found: Findings, verbose: bool) -> Iterator[Text]:
    fixes: dict[str, _Fix] = {}
    unsolved = _Fix()
    for case in found.cases:
        left = set(case.probes("fooled"))
        for suggestion in case.suggestions:
            fix = fixes.setdefault(suggestion.check, _Fix())
            fix.cases.append(case.id)
            fix.closes.update(suggestion.closes)
            fix.answers.append(suggestion.answers)
            left.difference_update(suggestion.closes)
        if left:
            unsolved.cases.append(case.id)
            unsolved.closes.update(left)
    if unsolved.cases:
        yield plain(f"  No simple check stops {_holes(unsolved, verbose)}. Try a `judge` or `python` check.")
    for check, fix in sorted(fixes.items(), key=lambda item: -len(item[1].cases)):
        yield Text.assemble(
            plain(f"  - {check}"), plain(f"  # stops {_holes(fix, verbose)}; {_evidence(fix)}", "dim")
        )


def _evidence(fix: _Fix) -> str:
    if not any(fix.answers):
        return "there is no passing answer to try it on"
    untried = fix.answers.count(0)
    passes = f"it passes {count(sum(fix.answers), 'good answer')}"
    return f"{passes}, with none to try in {count(untried, 'case')}" if untried else passes


def _holes(fix: _Fix, verbose: bool) -> str:
    cases = ", ".join(fix.cases) if verbose else some_of(fix.cases)
    return f"{', '.join(name for name in PROBES if name in fix.closes)} in {cases}"


def _notes(found: Findings) -> Iterator[Text]:
    judge = found.judge
    if judge.was_asked:
        yield plain(f"The judge took {count(judge.calls, 'call')}, cost {dollars(judge.cost)}.")
    elif judge.calls_needed:
        yield plain(
            f"To have the judge grade the rest, in at most {count(judge.calls_needed, 'call')}: --judge"
        )
    if not found.agent.total:
        yield plain(
            "Four more probes are made from the agent's own answers. To get them, run the suite first."
        )
    if found.agent.ungraded:
        ungraded = count(found.agent.ungraded, "answer")
        yield plain(
            f"The agent's rate counts {ungraded} with no grade as not passed. A run or a regrade grades them."
        )
    for number, kind in ((found.held_out, "held-out"), (found.quarantined, "quarantined")):
        if number:
            yield plain(f"Left out: {count(number, f'{kind} case')}.")


def _warnings(found: Findings) -> Iterator[str]:
    yield from found.warnings
    if unproven := [case.id for case in found.cases if case.agent.total and not case.agent.passed]:
        cases = f"{count(len(unproven), 'case')} ({some_of(unproven)})"
        yield f"none of the agent's answers passes {cases}, so the checks there may fail right answers too"
    for name, floor in found.floors.items():
        if found.gate_rate and floor.passed / len(found.cases) >= found.gate_rate:
            yield f"`{name}` answers alone would reach the gate's pass rate of {percent(found.gate_rate)}"
