"""What a report says about a run, as facts and rows. The terminal, Markdown, JUnit and HTML lay them out."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from nofluke.analysis.formatting import percent, points, span
from nofluke.analysis.race import race_of
from nofluke.analysis.rates import counts_of
from nofluke.analysis.summary import Summary, worst
from nofluke.core.data import count
from nofluke.core.results import STATES, STATUSES, RunRecord, StatusCounts, Tally, Verdict
from nofluke.reports.checks import CheckRow, check_rows
from nofluke.reports.text import Fact, dollars, duration
from nofluke.reports.users import user_facts
from nofluke.stats.repeats import pass_rate

if TYPE_CHECKING:
    from nofluke.reports.changes import ComparisonContent
    from nofluke.reports.classes import ClassContent, FieldRow

_TAGS = 8


class RunContent:
    """The facts, checks, cases and comparisons of one run. Each is worked out when first asked for."""

    def __init__(self, summary: Summary) -> None:
        self.summary, self.title = summary, title_of(summary.run)
        self.size = f"{count(len(summary.tallies), 'case')}, {count(summary.outcomes.total, 'trial')}"

    @cached_property
    def comparisons(self) -> "list[ComparisonContent]":
        """Return the comparisons with the first variant and with the baseline, where the run has them."""
        if not self.summary.comparisons:
            return []
        from nofluke.reports.changes import ComparisonContent

        return [ComparisonContent(comparison) for comparison in reversed(self.summary.comparisons)]

    @property
    def comparison(self) -> "ComparisonContent | None":
        """Return the one comparison that a report shows. An unfinished run shows none."""
        return self.comparisons[0] if self.comparisons and self.summary.finished else None

    @cached_property
    def blamed(self) -> set[str]:
        """Return the ids of the cases for which a gate failed or is undecided."""
        missed = [result.blamed for result in self.summary.gate_results if result.verdict != "passed"]
        return set().union(*missed, *(comparison.blamed for comparison in self.comparisons))

    @cached_property
    def cases(self) -> dict[int, Tally]:
        """Return the cases that are not held out, by position, worst first."""

        def rank(case: tuple[int, Tally]) -> tuple[int, float]:
            outcomes = case[1].outcomes
            return STATES.index(case[1].state), outcomes.passed / (outcomes.total or 1)

        shown = [(at, tally) for at, tally in enumerate(self.summary.tallies) if not tally.case.holdout]
        return dict(sorted(shown, key=rank))

    @property
    def troubled_cases(self) -> list[Tally]:
        """Return the cases that need attention, worst first, without the quarantined ones."""
        gated = (tally for tally in self.cases.values() if not tally.case.quarantine)
        return [tally for tally in gated if tally.state not in ("passed", "unfinished")]

    @cached_property
    def checks(self) -> list[CheckRow]:
        compared = self.comparison.comparison if self.comparison else None
        changes, new = (compared.check_changes, compared.matching.new_check_names) if compared else ({}, {})
        return check_rows(self.summary.checks, changes, new, self.summary.gate.checks)

    @cached_property
    def classes(self) -> "ClassContent | None":
        if self.summary.confusion is None:
            return None
        from nofluke.reports.classes import ClassContent

        return ClassContent(self.summary, self.summary.confusion)

    @cached_property
    def fields(self) -> "list[FieldRow]":
        """Return the fields of `matches`, unless there is only one, which would repeat its check's rate."""
        if sum(map(len, self.summary.fields.values())) < 2:
            return []
        from nofluke.reports.classes import field_rows

        return field_rows(self.summary)

    def rate_facts(self, *, every_tag: bool = False) -> Iterator[Fact]:
        """Yield the pass rate with its intervals and caveats, pass@k, pass^k, and the rates of the tags."""
        summary = self.summary
        if (rate := summary.rate) is None:
            return
        value = percent(rate.value, [summary.gate.pass_rate or 1])
        yield Fact("Pass rate", f"({status_counts(summary.outcomes)})", value)
        these, similar = span(rate.these_cases), span(rate.similar_cases)
        yield Fact("95% range", f"{these} on these cases, {similar} on similar ones")
        if summary.gated_trials < summary.outcomes.total:
            yield Fact("", "Rates leave out the quarantined cases")
        if (fixed := sum(tally.outcomes.total for tally in summary.rated)) < summary.gated_trials:
            yield Fact("", f"Rates are from the {count(fixed, 'trial')} that `trials: auto` fixed in advance")
        if (bound := summary.failure_bound) is not None:
            clean = count(summary.gated_trials, "clean trial")
            yield Fact("", f"After {clean}, a failure rate up to {percent(bound)} is still plausible")
        if (most := len(summary.pass_at_k)) > 1:
            ks = range(1, most + 1) if most <= 4 else sorted({1, 2, 5, min(most, 10), most})[-4:]
            for label, name, curve, threshold in (
                ("Any of k", "pass@", summary.pass_at_k, summary.gate.pass_at_k),
                ("All of k", "pass^", summary.pass_all_k, summary.gate.pass_all_k),
            ):
                limits = [threshold.min] if threshold else []
                yield Fact(label, "  ".join(f"{name}{k} {percent(curve[k - 1], limits)}" for k in ks))
        if summary.by_tag:
            yield self._tag_fact(None if every_tag else _TAGS)

    def _tag_fact(self, most: int | None) -> Fact:
        rates = sorted((pass_rate(counts_of(tallies)), tag) for tag, tallies in self.summary.by_tag.items())
        limits = {tag: [thresholds.pass_rate or 1] for tag, thresholds in self.summary.gate.tags.items()}
        parts = [f"{tag} {percent(rate, limits.get(tag, []))}" for rate, tag in rates[:most]]
        if len(parts) < len(rates):
            parts.append(f"and {len(rates) - len(parts):,} more")
        return Fact("By tag", "  ".join(parts))

    def held_out_facts(self) -> Iterator[Fact]:
        if held := self.summary.held_out:
            text = f"{percent(held.rate.value)} on {count(held.cases, 'case')}"
            if held.gap is not None and held.gap_interval is not None:
                low, high = (f"{bound * 100:+.0f}" for bound in held.gap_interval)
                text += f", {points(held.gap, signed=True)} from the tuning cases ({low} to {high})"
            if looks := self.summary.run.holdout_look:
                text += f"; looked at {count(looks, 'time')}"
            yield Fact("Held out", text)

    def usage_facts(self) -> Iterator[Fact]:
        """Yield the agent's time, tokens and cost, as far as they are known, and a simulated user's."""
        summary, parts = self.summary, []
        if summary.median_seconds is not None:
            parts.append(f"median {duration(summary.median_seconds)}, p95 {duration(summary.p95_seconds)}")
        if summary.tokens is not None:
            parts.append(count(summary.tokens, "token"))
        if summary.cost is None and summary.known_cost:
            parts.append(f"cost at least {dollars(summary.known_cost)}")
        elif parts or summary.cost is not None:
            parts.append(f"cost {dollars(summary.cost)}")
        if parts:
            yield Fact("Agent", ", ".join(parts))
        yield from user_facts(summary)
        yield from self.replay_facts()

    def replay_facts(self) -> Iterator[Fact]:
        if self.summary.replay:
            from nofluke.reports.replay import replay_facts

            yield from replay_facts(self.summary)

    def judge_facts(self) -> Iterator[Fact]:
        if self.summary.judges:
            from nofluke.reports.judges import judge_facts

            yield from judge_facts(self.summary)


def title_of(run: RunRecord) -> str:
    return f"{run.suite} ({run.variant})" if run.variant else run.suite


def status_counts(outcomes: StatusCounts) -> str:
    counts = {status: getattr(outcomes, status) for status in STATUSES}
    return ", ".join(f"{trials:,} {status}" for status, trials in counts.items() if trials) or "no trials"


def why(tally: Tally) -> str:
    """Return why a case was skipped, or the reason of its commonest failure."""
    if tally.case.skipped:
        return "its `when` did not hold" if tally.case.gate is None else "pytest skipped it"
    causes = sorted(tally.causes.items(), key=lambda item: (item[0][0] == "ungraded", -item[1].trials))
    return causes[0][1].reason if causes else ""


def deciding_runs(summaries: Sequence[Summary]) -> tuple[list[Summary], str]:
    """Return the runs that have the worst verdict, and a clause such as "2 of 3 suites failed"."""
    verdict = worst(summary.verdict for summary in summaries)
    deciding = [summary for summary in summaries if summary.verdict == verdict]
    runs = f"{len(deciding)} of {len(summaries)} {'variants' if summaries[0].run.variant else 'suites'}"
    return deciding, f"{runs} {'could not be decided' if verdict == 'undecided' else verdict}"


def overall(summaries: Sequence[Summary]) -> tuple[Verdict, str]:
    """Return the verdict that sets the exit code, and its reason."""
    if len(summaries) == 1 or summaries[-1].rules.joint_report(summaries):
        return summaries[-1].verdict, summaries[-1].reason
    if race := race_of(summaries):
        return race.verdict, race.reason
    (first, *_), clause = deciding_runs(summaries)
    if first.verdict == "passed":
        return "passed", f"{clause}."
    return first.verdict, f"{clause}. {first.run.variant or first.run.suite}: {first.reason}"
