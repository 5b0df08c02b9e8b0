"""Report what `nofluke accept` changed or would change, in the terminal and as JSON."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from rich.text import Text

from nofluke.core.data import count
from nofluke.core.results import StatusCounts
from nofluke.core.secrets import redact, redact_data
from nofluke.reports.documents import FORMAT
from nofluke.reports.text import dollars, plain, warning_line

ChangeKind = Literal["new", "edited", "remeasured", "regraded", "renamed", "removed", "upgraded"]

_LISTED = 40
_TRACES_NOTICE = (
    "Traces hold inputs, outputs and tool results. Known secrets are blanked, but other private data is not, "
    "so read some before you commit them. Later accepts keep them current; remove the folder to stop that."
)


@dataclass(kw_only=True)
class BaselineChange:
    """What happened to one case's entry in the baseline."""

    id: str
    kind: ChangeKind
    holdout: bool
    reason: str | None = None
    renamed_from: str | None = None
    before: StatusCounts | None = None
    after: StatusCounts | None = None


@dataclass(kw_only=True)
class Accepted:
    baseline: str
    dry_run: bool = False
    saved: bool = False  # The file was written.
    is_complete: bool = True  # The baseline is up to date for every case that could be run.
    changes: list[BaselineChange] = field(default_factory=list)
    unchanged: int = 0
    calls: int = 0
    judge_calls: int | None = None  # The most that a dry run expects.
    cost: float | None = None  # A dry run's estimate.
    run: str | None = None
    traces: str | None = None  # Their folder, if they are kept.
    traces_changed: int = 0
    traces_asked: bool = False
    to_finish: str | None = None  # The command that finishes the job, if --max-cost stopped it.
    warnings: list[str] = field(default_factory=list)


def accepted_lines(done: Accepted, *, verbose: bool) -> Iterator[Text]:
    listed = [change for change in done.changes if not change.holdout and change.kind != "upgraded"]
    shown = listed if verbose else sorted(listed, key=lambda change: not _fell(change))[:_LISTED]
    width = max((len(change.id) for change in shown), default=0)
    for change in shown:
        counts = " -> ".join(f"{one.passed}/{one.total}" for one in (change.before, change.after) if one)
        notes = [counts, change.reason, change.renamed_from and f"was {change.renamed_from}"]
        line = "  ".join(filter(None, [f"{change.kind:10}", change.id.ljust(min(width, 40)), *notes]))
        yield plain(redact(line), "yellow" if _fell(change) else "")
    if len(listed) > len(shown):
        yield plain(f"and {len(listed) - len(shown):,} more; -v lists them all")
    yield from (warning_line(redact(warning)) for warning in done.warnings)
    if done.traces and (done.traces_asked or done.traces_changed):
        verb = "would be" if done.dry_run else "are"
        yield plain(f"The traces {verb} in {done.traces}. {_TRACES_NOTICE if done.traces_asked else ''}")
    yield plain(_sentence(done))


def accepted_document(done: Accepted) -> dict[str, Any]:
    changes = [
        {
            "id": change.id,
            "change": change.kind,
            "reason": change.reason,
            "renamed_from": change.renamed_from,
            "before": change.before and {"passed": change.before.passed, "trials": change.before.total},
            "after": change.after and {"passed": change.after.passed, "trials": change.after.total},
        }
        for change in done.changes
        if not change.holdout
    ]
    estimates = {"judge_calls": done.judge_calls, "estimated_cost": done.cost} if done.dry_run else {}
    return {
        "format": FORMAT,
        "baseline": done.baseline,
        "dry_run": done.dry_run,
        "saved": done.saved,
        "complete": done.is_complete,
        "reason": _sentence(done),
        "run": done.run,
        "calls": done.calls,
        **estimates,
        "changes": changes,
        "held_out_changes": len(done.changes) - len(changes),
        "unchanged": done.unchanged,
        "traces": done.traces,
        "warnings": redact_data([*done.warnings, _TRACES_NOTICE] if done.traces_asked else done.warnings),
    }


def _fell(change: BaselineChange) -> bool:
    before, after = change.before, change.after
    return bool(before and after and after.passed * before.total < before.passed * after.total)


def _sentence(done: Accepted) -> str:
    calls = count(done.calls, "agent call")
    if done.to_finish:
        stopped = "Stopped at --max-cost, and nothing was saved."
        return f"{stopped} To finish, with a higher limit or none: {done.to_finish}"
    kinds = Counter(change.kind for change in done.changes)
    cases = ", ".join(f"{n:,} {kind}" for kind, n in [*kinds.items(), ("unchanged", done.unchanged)] if n)
    if held_out := sum(change.holdout for change in done.changes):
        cases += f" ({held_out:,} of the changed cases held out)"
    if done.dry_run:
        if done.cost:
            calls += f", about {dollars(done.cost)}"
        if done.judge_calls:
            calls += f"; up to {count(done.judge_calls, 'judge call')}"
        return f"{done.baseline} would have {cases}; {calls}. Nothing was called or written."
    if done.saved:
        advice = "Commit it with its traces." if done.traces else "Commit it."
        return f"Saved {done.baseline}: {cases}; {calls}. {advice}"
    return f"{done.baseline} {'is up to date' if done.is_complete else 'was not changed'}: {cases}; {calls}."
