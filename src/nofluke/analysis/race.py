"""The result of a race: its winner or its tied variants, and the verdict that sets the exit code."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from nofluke.core.data import count
from nofluke.core.results import RunRecord, Verdict

if TYPE_CHECKING:
    from nofluke.analysis.summary import Summary


class Race:
    """The runs of all the variants of one race.

    Its verdict is that of the finalists' gates, if they agree. So a race passes only if the best variant
    would have passed alone, unless the best was dropped. Taking the highest of the tied variants instead
    would give a weak agent one chance to be lucky for each of them.
    """

    def __init__(self, summaries: Sequence["Summary"]) -> None:
        self.summaries = summaries
        self.dropped = [one for one in summaries if one.run.was_dropped]
        self.left = sorted((one for one in summaries if not one.run.was_dropped), key=_rank, reverse=True)
        self.finished = all(one.finished and one.run.is_finalist for one in self.left)
        finalists = self.left if self.finished else []
        self.winner = finalists[0] if len(finalists) == 1 else None
        self.tied = finalists if len(finalists) > 1 else []
        self.trials = sum(one.outcomes.total for one in summaries)
        self.most_trials = sum(one.planned for one in summaries)

    @property
    def verdict(self) -> Verdict:
        verdicts = {one.verdict for one in self.left}
        return verdicts.pop() if self.finished and len(verdicts) == 1 else "undecided"

    @property
    def reason(self) -> str:
        entrants = count(len(self.summaries), "variant")
        if not self.finished:
            return f"The race has not finished: {len(self.left)} of {entrants} still in it."
        if self.winner:
            won = f"{self.winner.run.variant} won the race of {entrants}"
            return f"{won}, and its rate is flattered by being picked. {self.winner.reason}"
        tie = f"{_names(self.tied)} are tied, and the highest rate is flattered by being picked."
        passed = [one for one in self.tied if one.verdict == "passed"]
        others = [one for one in self.tied if one.verdict != "passed"]
        if not others:
            return f"{tie} Each passes the gate."
        why = f"{others[0].run.variant}: {others[0].reason}"
        if not passed:
            return f"{tie} None passes the gate. {why}"
        advice = f"to settle it, run --variant {passed[0].run.variant} alone, with another seed"
        return f"{tie} Only {_names(passed)} passed the gate, which may be luck; {advice}. {why}"


def race_of(summaries: Sequence["Summary"]) -> Race | None:
    """Return the race that these runs make up, or None if they are not all the runs of one."""
    run = summaries[0].run
    return Race(summaries) if run.race and run.group == [one.run.id for one in summaries] else None


def why_dropped(run: RunRecord) -> str:
    """Return a clause that says when a run was dropped, and why."""
    assert run.race is not None
    return f"dropped after {count(run.race['after'], 'trial')} a case, as clearly behind {run.race['behind']}"


def _rank(summary: "Summary") -> tuple[float, float]:
    return round(summary.rate.value if summary.rate else 0, 9), summary.score or 0


def _names(summaries: Sequence["Summary"]) -> str:
    *others, last = (str(one.run.variant) for one in summaries)
    return f"{', '.join(others)} and {last}" if others else last
