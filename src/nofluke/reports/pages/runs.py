"""The data behind a run's page.

A facet is a word that the filters of the list of cases match: a state, or a hash of a tag or a failure.
"""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from nofluke.analysis.rates import PassRate, rate_of
from nofluke.core.data import clip, digest, text_of
from nofluke.core.media import readable
from nofluke.core.results import Status, Tally
from nofluke.reports.content import RunContent, why
from nofluke.reports.failures import FailureGroup, failures_of
from nofluke.reports.result import Result
from nofluke.store.trials import statuses_of

_TAGS = 100
_FAILURES = 30


class Links(NamedTuple):
    """Where a run's pages are. `case` and `trial` have places for `{case}` and `{trial}`."""

    run: str
    case: str
    trial: str


class CaseRow(NamedTuple):
    """A case in the list."""

    position: int
    tally: Tally
    about: str
    why: str
    facets: list[str]

    @property
    def text(self) -> str:
        """Return the text that a search looks in."""
        case = self.tally.case
        return " ".join([case.id, *case.tags[:5], self.about, self.why]).lower()


class RunView:
    def __init__(self, result: Result, key: str, links: Links, reference: "RunView | None" = None) -> None:
        """`key` starts the id of each of its elements. `reference` is the run that it is compared with."""
        self.result, self.key, self.links, self.reference = result, key, links, reference
        self.summary, self.run, self.content = result.summary, result.summary.run, RunContent(result.summary)
        self.label = self.run.variant or self.run.name or self.run.id

    def case_link(self, position: int) -> str:
        return self.links.case.format(case=position)

    def trial_link(self, position: int, index: int | str) -> str:
        return self.links.trial.format(case=position, trial=index)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {tally.case.id: at for at, tally in enumerate(self.summary.tallies) if not tally.case.holdout}

    @cached_property
    def statuses(self) -> Mapping[int, Mapping[int, Status]]:
        """Return each trial's status, by its case's position and its index. A baseline has no trials."""
        return statuses_of(self.result.store, self.run)

    @cached_property
    def most_trials(self) -> int:
        return max((tally.case.trials for tally in self.summary.tallies), default=1)

    def strip(self, position: int, most: int) -> str:
        """Return a letter per trial, `n` if it has not run, or nothing if there are over `most`."""
        statuses, case = self.statuses[position], self.summary.tallies[position].case
        length = max(case.trials, max(statuses, default=0) + 1)
        if not statuses or length > most:
            return ""
        return "".join(statuses.get(index, "n")[0] for index in range(length))

    @cached_property
    def all_failures(self) -> list[FailureGroup]:
        return failures_of(self.result)

    @cached_property
    def failures(self) -> dict[str, FailureGroup]:
        """Return the commonest groups of failures, by facet."""
        return {_facet(one.status, one.cause, one.is_check): one for one in self.all_failures[:_FAILURES]}

    @cached_property
    def tags(self) -> dict[str, tuple[str, int, PassRate]]:
        """Return the worst tags by facet, each with its number of cases and its rate."""
        rated = [(tag, len(tallies), rate_of(tallies)) for tag, tallies in self.summary.by_tag.items()]
        return {_facet(one[0]): one for one in sorted(rated, key=lambda one: one[2].value)[:_TAGS]}

    @cached_property
    def rows(self) -> list[CaseRow]:
        tags, rows = {tag: facet for facet, (tag, *_) in self.tags.items()}, []
        for position, tally in self.content.cases.items():
            case = tally.case
            variation = case.opening or next(iter(case.variations), None)
            about = case.description or ("" if variation is None else text_of(readable(variation)))
            facets = [tally.state, *(tags[tag] for tag in case.tags if tag in tags)]
            if case.quarantine:
                facets.append("quarantined")
            facets += [facet for facet, failure in self.failures.items() if position in failure.positions]
            rows.append(CaseRow(position, tally, clip(about, 200), clip(why(tally), 200), facets))
        return rows

    @cached_property
    def state_choices(self) -> list[tuple[str, str]]:
        """Return the options of the filter by state, each as a facet and its label."""
        states = Counter(row.tally.state for row in self.rows)
        states += Counter(quarantined=len(self.summary.quarantined))
        return [(state, f"{state} ({n:,})") for state, n in states.items()]

    @property
    def tag_choices(self) -> list[tuple[str, str]]:
        return sorted(((facet, tag) for facet, (tag, *_) in self.tags.items()), key=lambda choice: choice[1])

    @property
    def failure_choices(self) -> list[tuple[str, str]]:
        return [(facet, f"{one.status}: {one.cause}") for facet, one in self.failures.items()]

    @cached_property
    def culprit(self) -> CaseRow | None:
        """Return the case to look at first: the worst of those that the verdict rests on."""
        blamed = self.content.blamed
        return next((row for row in self.rows if row.tally.case.id in blamed and row.tally.causes), None)


def _facet(*parts: Any) -> str:
    return digest(parts)[:8]
