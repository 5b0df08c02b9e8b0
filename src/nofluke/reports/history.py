"""List a store's runs and their changepoints, oldest first, in the terminal and as JSON."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from rich.console import JustifyMethod, RenderableType
from rich.table import Table
from rich.text import Text

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.formatting import percent, sentence, span
from nofluke.core.data import clip, count
from nofluke.core.results import RunRecord
from nofluke.reports.documents import FORMAT
from nofluke.reports.overview import Overview
from nofluke.reports.text import coloured, dollars, duration, plain

_HEADINGS = ("run", "started", "suite", "verdict", "trials", "pass rate", "cost", "median", "commit", "")

SuiteKey = tuple[str, str | None]  # A suite's name and its file.


@dataclass
class Entry:
    """One run of a history."""

    run: RunRecord
    overview: Overview
    is_running: bool = False
    resume: str | None = None  # The command that finishes it, if it was stopped and there is one.
    move: SnapshotComparison | None = None  # The changepoint that began at it.

    @property
    def state(self) -> str:
        """Return the run's verdict, or why it has none."""
        if self.run.was_dropped:
            return "dropped"
        if self.overview.headline["finished"]:
            return str(self.overview.headline["verdict"])
        return "running" if self.is_running else "stopped"

    @property
    def is_fresh(self) -> bool:
        """Tell whether the run is a new and fair measurement of the agent as it then was."""
        run = self.run
        # Cases that --failed picked, and a variant that a race dropped, were chosen for doing badly.
        is_biased = run.selection.get("picked_from") or run.was_dropped
        is_old = run.regraded_from or run.is_of_commit or self.overview.replayed
        return self.overview.headline["finished"] and not is_biased and not is_old

    @property
    def is_tested(self) -> bool:
        # Cases picked by id were likely picked for a bad run, and would seem to improve by luck alone.
        return self.is_fresh and not self.run.selection["cases"]

    @property
    def notes(self) -> list[str]:
        """Return what sets the run apart from an ordinary run of its whole suite."""
        run = self.run
        notes = {
            "regrade": run.regraded_from,
            "earlier commit": run.is_of_commit,
            "replayed": self.overview.replayed,
            "dropped from a race": run.was_dropped,
            "won a race": run.place == "won",
            "some cases": run.selection["cases"] or run.selection["tags"],
            "with held-out": run.holdout_look,
        }
        return [note for note, applies in notes.items() if applies]

    @property
    def rate_text(self) -> str:
        """Return the pass rate of the graded trials with its interval, and how many were not graded."""
        parts, ungraded = [], self.overview.outcomes.ungraded
        if self.overview.graded_rate:
            value, interval = self.overview.graded_rate
            parts.append(f"{percent(value, [self.run.gate.get('pass_rate') or 1])} ({span(interval)})")
        if ungraded:
            parts.append(f"{ungraded:,} ungraded")
        return ", ".join(parts)


History = Sequence[Entry]


def suite_of(run: RunRecord) -> SuiteKey:
    return run.suite, run.path


def suite_titles(runs: Iterable[RunRecord]) -> dict[SuiteKey, str]:
    """Return each suite's name, followed by its file if another suite has the same name."""
    suites = dict.fromkeys(map(suite_of, runs))
    files = Counter(name for name, _ in suites)
    return {(name, path): f"{name} ({_file(path)})" if files[name] > 1 else name for name, path in suites}


def _file(path: str | None) -> str:
    return path.removeprefix("../") if path else "no file"  # The store is one folder below the project's.


def selection_text(run: RunRecord) -> str:
    """Say which of its suite's cases a run has. Return nothing for the usual ones."""
    tags, cases = sorted(set(run.selection["tags"])), sorted(set(run.selection["cases"]))
    parts = [f"tag {', '.join(tags)}" if tags else ""]
    if cases:
        parts.append(f"case {', '.join(cases)}" if len(cases) <= 3 else count(len(cases), "case"))
    parts.append("with held-out" if run.holdout_look else "")
    return clip(", ".join(filter(None, parts)), 60)


def history_document(history: History) -> dict[str, Any]:
    return {"format": FORMAT, "runs": [_document(entry) for entry in history]}


def _document(entry: Entry) -> dict[str, Any]:
    move, rate = entry.move, entry.overview.graded_rate
    return entry.overview.headline | {
        "graded_pass_rate": rate and {"value": rate[0], "interval": list(rate[1])},
        "suite_file": entry.run.path,
        "notes": entry.notes,
        "tested": entry.is_tested,
        "resume": entry.resume,
        "moved": move and {"verdict": move.verdict, "reason": sentence(move.reason)},
    }


def history_lines(history: History) -> Iterator[RenderableType]:
    if not history:
        yield "There are no runs yet."
        return
    titles = suite_titles(entry.run for entry in history)
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in _HEADINGS:
        justify: JustifyMethod = "right" if heading in ("trials", "cost", "median") else "left"
        table.add_column(heading, no_wrap=True, justify=justify)
    for entry in history:
        table.add_row(*_cells(entry, titles[suite_of(entry.run)]))
    yield table
    for entry in history:
        run = entry.run
        if entry.move:
            commit = f", commit {run.git_commit[:8]}" if run.git_commit else ""
            yield plain(
                f"{titles[suite_of(run)]} moved at run {run.id}{commit}. {sentence(entry.move.reason)}"
            )
        if entry.resume:
            yield plain(f"Run {run.id} was stopped. To finish: {entry.resume}")


def _cells(entry: Entry, suite: str) -> list[RenderableType]:
    run, overview, headline = entry.run, entry.overview, entry.overview.headline
    notes = [*filter(None, [run.name, run.variant]), *entry.notes]
    return [
        plain(run.id + (f" ({', '.join(notes)})" if notes else "")),
        f"{datetime.fromisoformat(str(run.started)).astimezone():%Y-%m-%d %H:%M}",
        plain(suite),
        coloured(entry.state) if entry.state == headline["verdict"] else entry.state,
        f"{overview.outcomes.total:,}" + ("" if headline["finished"] else f" of {overview.planned:,}"),
        entry.rate_text,
        dollars(headline["cost"]),
        duration(headline["seconds"]["median"]),
        (run.git_commit or "")[:8],
        Text.assemble("<- ", coloured(entry.move.verdict)) if entry.move else "",
    ]
