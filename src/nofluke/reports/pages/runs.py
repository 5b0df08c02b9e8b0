"""The data behind a run's page.

A facet is a word that the filters of the list of cases match: a state, or a hash of a tag or a failure.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from nofluke.analysis.rates import PassRate, rate_of
from nofluke.analysis.snapshots import CaseStats
from nofluke.core.data import clip, digest, text_of
from nofluke.core.media import readable
from nofluke.core.results import Status, Tally
from nofluke.reports.content import RunContent, why
from nofluke.reports.failures import FailureGroup, failures_of
from nofluke.reports.pages.leads import Lead, leads_of
from nofluke.reports.result import Result
from nofluke.store.trials import statuses_of

_TAGS = 100
_FAILURES = 30


class Links(NamedTuple):
    """Where a run's pages are. `case` and `trial` have places for `{case}` and `{trial}`."""

    run: str
    case: str
    trial: str
    outputs: str = ""  # The grid that has its outputs, if there is one.


class KeptFrom(NamedTuple):
    """The earlier results whose trials and outputs `Result.kept` finds."""

    label: str
    cases: Mapping[str, CaseStats]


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
    def kept_from(self) -> KeptFrom | None:
        """Return what the run is compared with, if that has no pages: a git ref, or else a baseline."""
        if self.summary.against_first and self.summary.rules.first_is_baseline:
            return KeptFrom(self.summary.against_first.before.label, self.summary.against_first.before.cases)
        if self.summary.against_baseline:
            return KeptFrom("the baseline", self.summary.against_baseline.before.cases)
        return None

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
    def _tag_facets(self) -> dict[str, str]:
        return {tag: facet for facet, (tag, *_) in self.tags.items()}

    def row(self, position: int) -> CaseRow:
        tally, tags = self.summary.tallies[position], self._tag_facets
        case = tally.case
        variation = case.opening or next(iter(case.variations), None)
        about = case.description or ("" if variation is None else text_of(readable(variation)))
        facets = [tally.state, *(tags[tag] for tag in case.tags if tag in tags)]
        if case.quarantine:
            facets.append("quarantined")
        facets += [facet for facet, failure in self.failures.items() if position in failure.positions]
        return CaseRow(position, tally, clip(about, 200), clip(why(tally), 200), facets)

    @cached_property
    def rows(self) -> list[CaseRow]:
        return [self.row(position) for position in self.content.cases]

    @cached_property
    def state_choices(self) -> list[tuple[str, str]]:
        """Return the options of the filter by state, each as a facet and its label."""
        states = Counter(tally.state for tally in self.content.cases.values())
        states += Counter(quarantined=len(self.summary.quarantined))
        return [(state, f"{state} ({n:,})") for state, n in states.items()]

    @property
    def tag_choices(self) -> list[tuple[str, str]]:
        return sorted(((facet, tag) for facet, (tag, *_) in self.tags.items()), key=lambda choice: choice[1])

    @property
    def failure_choices(self) -> list[tuple[str, str]]:
        return [(facet, f"{one.status}: {one.cause}") for facet, one in self.failures.items()]

    @cached_property
    def leads(self) -> dict[str, Lead]:
        """Return the lead of each case that the verdict rests on, by id, the clearest first."""
        leads: dict[str, Lead] = {}
        for case_id, lead in leads_of(self.content):
            leads.setdefault(case_id, lead)
        return leads

    @cached_property
    def culprit(self) -> int | None:
        """Return the position of the case to look at first."""
        return self.first_of(self.leads)

    def first_of(self, ids: Iterable[str]) -> int | None:
        """Return the position of the first of these cases that has a page with trials on it."""
        positions = (self.positions[case_id] for case_id in ids if case_id in self.positions)
        return next((at for at in positions if self.summary.tallies[at].outcomes.total), None)


def _facet(*parts: Any) -> str:
    return digest(parts)[:8]
