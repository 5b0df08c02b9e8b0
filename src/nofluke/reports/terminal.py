"""A run's summary, on one screen."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.percent import percent, points
from nofluke.analysis.summary import HeldOut, Summary, counts_of, has_recovered, state_of, worst
from nofluke.core.data import count, text_of
from nofluke.core.results import STATUSES, Tally, TrialRecord
from nofluke.reports.checks import check_lines, fallen_checks, run_check_rows
from nofluke.reports.comparisons import changed_cases, comparison_figures, variants_table
from nofluke.reports.judges import judge_lines
from nofluke.reports.result import Result
from nofluke.reports.text import coloured, cut, dollars, duration, labelled, plain, warning_line
from nofluke.stats.repeats import pass_rate

_ROWS = 8
_TAGS = 8
URGENCY = ("broken", "flaky", "ungraded", "skipped", "unfinished", "passed")


def run_lines(results: Sequence[Result], *, verbose: bool = False) -> Iterator[RenderableType]:
    """Each run's summary. Variants get a table, and their own summaries only if verbose."""
    summaries = [result.summary for result in results]
    if joint := summaries[-1].rules.joint_report(summaries):
        for result in results if verbose else ():
            yield from (*_summary_lines(result, verbose), "")
        yield from joint.lines(verbose)
        return
    groups: dict[str, list[Result]] = {}
    for result in results:
        run = result.summary.run
        groups.setdefault(run.group[0] if run.group else run.id, []).append(result)
    for group in groups.values():
        for result in group if verbose or len(group) == 1 else ():
            yield from _summary_lines(result, verbose)
            yield from [""] * (len(results) > 1)
        if len(group) > 1:
            yield from _variant_lines([result.summary for result in group])
    if len(results) > 1:
        yield _overall_line([result.summary for result in results])


def _summary_lines(result: Result, verbose: bool) -> Iterator[RenderableType]:
    summary, run = result.summary, result.summary.run
    notes = ", ".join(
        filter(None, [run.name, run.variant, run.regraded_from and f"regraded from {run.regraded_from}"])
    )
    label = (f"run {run.id}" if run.started else run.id) + (f" ({notes})" if notes else "")
    size = f"{count(len(summary.tallies), 'case')}, {count(summary.outcomes.total, 'trial')}"
    yield Text.assemble(plain(run.suite, "bold"), plain(f"  {size}  "), plain(label, "dim"))
    compared = summary.against_first or summary.against_baseline
    # Against a baseline, what needs attention is what changed, not what was always flaky.
    by_change = compared is not None and compared.gate_verdict == "failed" and not verbose
    sections = (
        _figures(summary, verbose),
        () if by_change else _cases(summary, verbose),
        _quarantined(summary),
        _comparison(compared, verbose) if compared and summary.finished else (),
        list(_hidden_failure(result, compared)) or _commonest_failure(result),
        map(warning_line, summary.warnings),
    )
    for section in sections:
        if lines := list(section):
            yield ""
            yield from lines
    yield ""
    missed = [
        gate_result for gate_result in summary.gate_results if verbose or gate_result.verdict != "passed"
    ]
    for gate_result in missed[: None if verbose else 5] if len(missed) > 1 else ():
        yield Text.assemble("gate ", coloured(gate_result.verdict), plain(f": {gate_result.reason}"))
    yield Text.assemble(coloured(summary.verdict, loud=True), "  ", plain(summary.reason))


def _comparison(compared: SnapshotComparison, verbose: bool) -> Iterator[Text]:
    yield labelled("Against", plain(f"{compared.before.label}, on {count(len(compared.pairs), 'case')}"))
    yield from comparison_figures(compared, every_figure=verbose)
    yield from changed_cases(compared, verbose, with_quarantined=False)


def _variant_lines(summaries: Sequence[Summary]) -> Iterator[RenderableType]:
    first = summaries[0]
    size = (
        f"{count(len(first.tallies), 'case')}, {count(sum(one.outcomes.total for one in summaries), 'trial')}"
    )
    yield from (
        Text.assemble(plain(first.run.suite, "bold"), f"  {size}"),
        Text(),
        variants_table(summaries),
        Text(),
    )
    for summary in summaries:
        yield Text.assemble(
            plain(f"{summary.run.variant} ", "bold"),
            (f"(run {summary.run.id})  ", "dim"),
            plain(summary.reason),
        )
        rival = summary.against_first
        changes = changed_cases(rival, False, with_quarantined=False) if rival else ()
        for line in (*check_lines(run_check_rows(summary), False), *changes, *_quarantined(summary)):
            yield cut("  ").append_text(line)
        if summary.held_out:
            yield _held_out(summary.held_out, summary.run.holdout_look)
        yield from (Text("  ").append_text(line) for line in judge_lines(summary))
    yield from map(
        warning_line, dict.fromkeys(warning for summary in summaries for warning in summary.warnings)
    )
    yield ""


def _overall_line(summaries: Sequence[Summary]) -> Text:
    verdict = worst([summary.verdict for summary in summaries])
    titles = [one.run.variant or one.run.suite for one in summaries]
    names = [
        title if titles.count(title) == 1 else f"{title} (run {one.run.id})"
        for title, one in zip(titles, summaries, strict=True)
        if one.verdict == verdict
    ]
    did = "could not be decided" if verdict == "undecided" else verdict
    runs = f"{len(names)} of {len(summaries)} {'variants' if summaries[0].run.variant else 'suites'}"
    return Text.assemble(coloured(verdict, loud=True), plain(f"  {runs} {did}: {', '.join(names)}."))


def _held_out(held: HeldOut, looks: int) -> Text:
    parts = [f"{percent(held.rate.value)} on {count(held.cases, 'case')}"]
    if held.gap is not None and held.gap_interval is not None:
        low, high = (f"{bound * 100:+.0f}" for bound in held.gap_interval)
        parts.append(f"{points(held.gap, signed=True)} from the tuning cases ({low} to {high})")
    return labelled("Held out", ", ".join(parts), f"; looked at {count(looks, 'time')}" if looks else "")


def _figures(summary: Summary, verbose: bool) -> Iterator[Text]:
    if summary.rate is None:
        return
    rate, gate = summary.rate, summary.gate
    counts = ", ".join(f"{n:,} {status}" for status in STATUSES if (n := getattr(summary.outcomes, status)))
    yield labelled("Pass rate", Text(percent(rate.value, [gate.pass_rate or 1]), "bold"), f"  ({counts})")
    these, similar = (" to ".join(map(percent, bounds)) for bounds in (rate.these_cases, rate.similar_cases))
    yield labelled("95% range", f"{these} on these cases, {similar} on similar ones")
    if summary.gated_trials < summary.outcomes.total:
        yield labelled("", "Rates leave out the quarantined cases")
    if summary.gated_trials > sum(tally.outcomes.total for tally in summary.rated):
        rated = count(sum(tally.outcomes.total for tally in summary.rated), "trial")
        yield labelled("", f"Rates are from the {rated} that `trials: auto` fixed in advance")
    if summary.failure_bound is not None:
        clean = count(summary.gated_trials, "clean trial")
        yield labelled(
            "", f"After {clean}, a failure rate up to {percent(summary.failure_bound)} is still plausible"
        )
    most = len(summary.pass_at_k)
    shown = range(1, most + 1) if most <= 4 else sorted({1, 2, 5, most if most <= 10 else 10, most})
    if most > 1:
        at_bar, all_bar = (
            [threshold.min] if threshold else [] for threshold in (gate.pass_at_k, gate.pass_all_k)
        )
        yield labelled(
            "Any of k", "  ".join(f"pass@{k} {percent(summary.pass_at_k[k - 1], at_bar)}" for k in shown[-4:])
        )
        yield labelled(
            "All of k",
            "  ".join(f"pass^{k} {percent(summary.pass_all_k[k - 1], all_bar)}" for k in shown[-4:]),
        )
    if rates := sorted((pass_rate(counts_of(tallies)), tag) for tag, tallies in summary.by_tag.items()):
        thresholds = {tag: [thresholds.pass_rate or 1] for tag, thresholds in gate.tags.items()}
        listed = [
            f"{tag} {percent(value, thresholds.get(tag, []))}"
            for value, tag in rates[: None if verbose else _TAGS]
        ]
        more = f"  and {len(rates) - len(listed):,} more" if len(listed) < len(rates) else ""
        yield labelled("By tag", plain("  ".join(listed) + more))
    yield from check_lines(run_check_rows(summary), verbose)
    if summary.held_out:
        yield _held_out(summary.held_out, summary.run.holdout_look)
    if usage := usage_of(summary):
        yield labelled("Agent", usage)
    yield from judge_lines(summary)


def usage_of(summary: Summary) -> str:
    parts = []
    if summary.median_seconds is not None:
        parts.append(f"median {duration(summary.median_seconds)}, p95 {duration(summary.p95_seconds)}")
    if summary.tokens is not None:
        parts.append(count(summary.tokens, "token"))
    if summary.cost is None and summary.known_cost:
        parts.append(f"cost at least {dollars(summary.known_cost)}")
    elif parts or summary.cost is not None:
        parts.append(f"cost {dollars(summary.cost)}")
    return ", ".join(parts)


def _cases(summary: Summary, verbose: bool) -> Iterator[Text]:
    listed = [
        tally
        for tally in summary.visible
        if not tally.case.quarantine and (verbose or state_of(tally) not in ("passed", "unfinished"))
    ]
    listed.sort(key=lambda t: (URGENCY.index(state_of(t)), t.outcomes.passed / (t.outcomes.total or 1)))
    shown = listed[: None if verbose else _ROWS]
    id_width = min(60, max((len(tally.case.id) for tally in shown), default=0))
    state_width = max((len(state_of(tally)) for tally in shown), default=0)
    passes_width = max((len(_passes(tally)) for tally in shown), default=0)
    spare = _ROWS - len(shown) + 2  # Lines that wordings may take.
    for tally in shown:
        state, line = state_of(tally), cut("")
        line.append_text(coloured(state)).append(" " * (state_width - len(state) + 2))
        line.append_text(plain(f"{tally.case.id:<{id_width}}  {_passes(tally):>{passes_width}}  "))
        yield line.append_text(cut(why(tally), "dim"))
        if tally.by_variation and (verbose or len(tally.by_variation) <= spare):
            spare -= len(tally.by_variation)
            for index, of in sorted(tally.by_variation.items()):
                passes = f"{of.passed}/{of.total}"
                indent = state_width + id_width + passes_width + 4
                yield cut(f"{passes:>{indent}}  {tally.case.variations[index]!r}")
        elif tally.by_variation:
            yield cut(
                f"{'':<{state_width + 2}}by variation: "
                + "  ".join(f"{of.passed}/{of.total}" for _, of in sorted(tally.by_variation.items()))
            )
    if rest := [state_of(tally) for tally in listed[len(shown) :]]:
        kinds = ", ".join(f"{rest.count(state):,} {state}" for state in URGENCY if state in rest)
        yield plain(f"and {len(rest):,} more ({kinds}); --verbose lists every case", "dim")


def _quarantined(summary: Summary) -> Iterator[Text]:
    width = min(60, max((len(tally.case.id) for tally in summary.quarantined), default=0))
    for tally in summary.quarantined:
        state = "recovered" if has_recovered(tally) else state_of(tally)
        said = f"  {tally.case.id:<{width}}  {_passes(tally):>5}  {state}: {tally.case.quarantine}"
        yield Text.assemble(coloured("quarantined"), plain(said))


def _passes(tally: Tally) -> str:
    return "" if tally.case.skipped else f"{tally.outcomes.passed}/{tally.outcomes.total}"


def why(tally: Tally) -> str:
    if tally.case.skipped:
        return "its `when` did not hold" if tally.case.gate is None else "pytest skipped it"
    causes = sorted(tally.causes.items(), key=lambda item: (item[0][0] == "ungraded", -item[1].trials))
    return causes[0][1].reason if causes else ""


def _hidden_failure(result: Result, compared: SnapshotComparison | None) -> Iterator[Text]:
    """Show a failure of the check that regressed, which is news where the commonest failure is not."""
    if compared is None or not result.summary.finished or not (fallen := fallen_checks(compared)):
        return
    case_id, name = fallen[0]["id"], fallen[0]["check"]
    if sum(of.case.checks.count(name) for of in result.summary.visible if of.case.id == case_id) > 1:
        return  # Another check of that name may be the one that failed.
    for trial in result.trials(result.position_of(case_id)):
        if grade := next((one for one in trial.grades if one.check == name and one.passed is False), None):
            yield Text.assemble(("Regressed: ", "bold"), plain(f"check {name}"))
            yield from _example(result, trial, grade.reason)
            return


def _commonest_failure(result: Result) -> Iterator[Text]:
    failure = result.summary.commonest_failure
    trial = result.trial(failure.position, failure.index) if failure else None
    if failure is None or trial is None or not result.case_of(trial).checks:
        return  # A file of outcomes has no reasons to compare.
    cause = f"check {failure.cause}" if trial.grades else failure.cause
    heading = "Commonest reason for no grade" if failure.status == "ungraded" else "Commonest failure"
    yield Text.assemble(
        (f"{heading}: ", "bold"),
        plain(f"{cause}, in {count(failure.trials, 'trial')} of {count(failure.cases, 'case')}"),
    )
    yield from _example(
        result, trial, trial.reason.removeprefix(f"{failure.cause}: " if trial.grades else "")
    )


def _example(result: Result, trial: TrialRecord, reason: str) -> Iterator[Text]:
    case = result.case_of(trial)
    yield cut(f"  example  {case.id}, trial {trial.index}")
    if case.variations[trial.variation] is not None:
        yield cut(f"  input    {text_of(case.variations[trial.variation])}")
    if trial.grades:
        yield cut(f"  output   {text_of(trial.trace.output)}")
    yield plain(f"  reason   {reason[:300]}")
