"""A run, as its page shows it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from nofluke.analysis.summary import Rate, rate_of, state_of
from nofluke.core.data import clip, digest, text_of
from nofluke.core.results import Status, Tally
from nofluke.reports.failures import Failure, blamed_cases, failures_of, worst_first
from nofluke.reports.result import Result
from nofluke.reports.terminal import why
from nofluke.store.trials import statuses_of

_TAGS = 100
_FAILURES = 30


class Links(NamedTuple):
    """Where a run's pages are. `case` and `trial` have places for `{case}` and `{trial}`."""

    run: str
    case: str
    trial: str


@dataclass
class Row:
    """A case in the list."""

    position: int
    tally: Tally
    state: str
    about: str
    why: str
    facets: list[str]  # What the filters go by: its state, its tags, and what it failed.

    @property
    def text(self) -> str:
        """What a search goes by."""
        case = self.tally.case
        return " ".join([case.id, *case.tags[:5], self.about, self.why]).lower()


class RunView:
    def __init__(self, result: Result, key: str, links: Links, rival: "RunView | None" = None) -> None:
        """`key` starts the id of each of its elements. `rival` is the run that it is compared with."""
        self.result, self.key, self.links, self.rival = result, key, links, rival
        self.summary, self.run = result.summary, result.summary.run
        self.label = self.run.variant or self.run.name or self.run.id

    def case_link(self, position: int) -> str:
        return self.links.case.format(case=position)

    def trial_link(self, position: int, index: int | str) -> str:
        return self.links.trial.format(case=position, trial=index)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {tally.case.id: at for at, tally in enumerate(self.summary.tallies) if not tally.case.holdout}

    @cached_property
    def _statuses(self) -> dict[int, dict[int, Status]]:
        return statuses_of(self.result.store, self.run)

    def statuses(self, position: int) -> Mapping[int, Status]:
        """By the trial's index. A baseline has none."""
        return self._statuses.get(position, {})

    @cached_property
    def most_trials(self) -> int:
        return max((tally.case.trials for tally in self.summary.tallies), default=1)

    def strip(self, position: int, most: int) -> str:
        """A letter for each trial, `n` if it has not run. Empty if there would be over `most`."""
        statuses, case = self.statuses(position), self.summary.tallies[position].case
        length = max(case.trials, max(statuses, default=0) + 1)
        if not statuses or length > most:
            return ""
        return "".join(statuses.get(index, "n")[0] for index in range(length))

    @cached_property
    def all_failures(self) -> list[Failure]:
        return failures_of(self.result)

    @cached_property
    def failures(self) -> dict[str, Failure]:
        """The commonest, by facet."""
        return {_facet(one.status, one.cause, one.is_check): one for one in self.all_failures[:_FAILURES]}

    @cached_property
    def tags(self) -> dict[str, tuple[str, int, Rate]]:
        """The worst, by facet: each one's name, number of cases and rate."""
        rated = [(tag, len(tallies), rate_of(tallies)) for tag, tallies in self.summary.by_tag.items()]
        return {_facet(one[0]): one for one in sorted(rated, key=lambda one: one[2].value)[:_TAGS]}

    @cached_property
    def rows(self) -> list[Row]:
        """Worst first."""
        tags, rows = {tag: facet for facet, (tag, *_) in self.tags.items()}, []
        for position in worst_first(self.summary):
            tally = self.summary.tallies[position]
            case, state = tally.case, state_of(tally)
            variation = next(iter(case.variations), None)
            about = case.description or ("" if variation is None else text_of(variation))
            facets = [state, *(tags[tag] for tag in case.tags if tag in tags)]
            facets += ["quarantined"] * bool(case.quarantine)
            facets += [facet for facet, failure in self.failures.items() if position in failure.positions]
            rows.append(Row(position, tally, state, clip(about, 200), clip(why(tally), 200), facets))
        return rows

    @cached_property
    def state_choices(self) -> list[tuple[str, str]]:
        """For a filter: each facet, and its name."""
        states = Counter(row.state for row in self.rows) + Counter(quarantined=len(self.summary.quarantined))
        return [(state, f"{state} ({n:,})") for state, n in states.items()]

    @property
    def tag_choices(self) -> list[tuple[str, str]]:
        return sorted(((facet, tag) for facet, (tag, *_) in self.tags.items()), key=lambda choice: choice[1])

    @property
    def failure_choices(self) -> list[tuple[str, str]]:
        return [(facet, f"{one.status}: {one.cause}") for facet, one in self.failures.items()]

    @cached_property
    def culprit(self) -> Row | None:
        """The case to look at first: the worst of those that the verdict rests on."""
        blamed = blamed_cases(self.summary)
        return next((row for row in self.rows if row.tally.case.id in blamed and row.tally.causes), None)


def _facet(*parts: Any) -> str:
    return digest(parts)[:8]
