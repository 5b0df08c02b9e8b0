"""Lay out the results of runs for the terminal, each on about one screen."""

from collections.abc import Iterator, Sequence
from itertools import chain

from rich.console import RenderableType
from rich.text import Text

from nofluke.analysis.race import race_of
from nofluke.analysis.summary import Summary
from nofluke.core.data import count, text_of
from nofluke.core.media import readable
from nofluke.core.results import STATES, Tally, TrialRecord
from nofluke.reports.checks import check_lines
from nofluke.reports.content import RunContent, deciding_runs, why
from nofluke.reports.result import Result
from nofluke.reports.text import coloured, cut, labelled, plain, sections, warning_line

_ROWS = 8
_GATES = 5


def run_lines(results: Sequence[Result], *, verbose: bool = False) -> Iterator[RenderableType]:
    """Yield each run's summary. Variants get a table, and their own summaries only if `verbose`."""
    summaries = [result.summary for result in results]
    if joint := summaries[-1].rules.joint_report(summaries):
        yield from _own_summaries(results) if verbose else ()
        yield from joint.lines(verbose)
        return
    if race := race_of(summaries):
        from nofluke.reports.race import race_lines

        yield from _own_summaries(results) if verbose else ()
        yield from race_lines(race)
        return
    groups: dict[str, list[Result]] = {}
    for result in results:
        run = result.summary.run
        groups.setdefault(run.group[0] if run.group else run.id, []).append(result)
    for group in groups.values():
        if verbose or len(group) == 1:
            for result in group:
                yield from _summary_lines(result, verbose)
                if len(results) > 1:
                    yield ""
        if len(group) > 1:
            yield from _variant_lines([result.summary for result in group])
    if len(results) > 1:
        yield _overall_line(summaries)


def _own_summaries(results: Sequence[Result]) -> Iterator[RenderableType]:
    for result in results:
        yield from (*_summary_lines(result, verbose=True), "")


def _summary_lines(result: Result, verbose: bool) -> Iterator[RenderableType]:
    summary, run, content = result.summary, result.summary.run, RunContent(result.summary)
    label = f"run {run.id}" if run.started else run.id
    regraded = run.regraded_from and f"regraded from {run.regraded_from}"
    if notes := ", ".join(filter(None, [run.name, run.variant, regraded])):
        label += f" ({notes})"
    yield Text.assemble(plain(run.suite, "bold"), plain(f"  {content.size}  "), plain(label, "dim"))
    # After a regression, what needs attention is what changed, not what was always flaky.
    has_regressed = content.comparison and content.comparison.comparison.gate_verdict == "failed"
    yield from sections(
        _fact_lines(content, verbose) if summary.rate else (),
        _class_and_field_lines(content, verbose),
        () if has_regressed and not verbose else _case_lines(content, verbose),
        _quarantine_lines(summary),
        _comparison_lines(content, verbose),
        list(_regressed_check(result, content)) or _commonest_failure(result),
        map(warning_line, summary.warnings),
        _verdict_lines(summary, verbose),
    )


def _fact_lines(content: RunContent, verbose: bool) -> Iterator[Text]:
    yield from (fact.line for fact in content.rate_facts(every_tag=verbose))
    yield from check_lines(content.checks, verbose)
    for fact in chain(content.held_out_facts(), content.usage_facts(), content.judge_facts()):
        yield fact.line


def _class_and_field_lines(content: RunContent, verbose: bool) -> Iterator[Text]:
    if content.classes:
        yield from content.classes.lines(verbose)
    if content.fields:
        from nofluke.reports.classes import field_lines

        yield from field_lines(content.fields, verbose)


def _case_lines(content: RunContent, verbose: bool) -> Iterator[Text]:
    listed = content.troubled_cases
    shown = listed[:_ROWS]
    if verbose:
        listed = shown = [tally for tally in content.cases.values() if not tally.case.quarantine]
    id_width = min(60, max((len(tally.case.id) for tally in shown), default=0))
    state_width = max((len(tally.state) for tally in shown), default=0) + 2
    passes_width = max((len(_passes(tally)) for tally in shown), default=0)
    spare = _ROWS - len(shown) + 2  # Lines that variations may take.
    for tally in shown:
        line = cut("").append_text(coloured(tally.state)).append(" " * (state_width - len(tally.state)))
        line.append_text(plain(f"{tally.case.id:<{id_width}}  {_passes(tally):>{passes_width}}  "))
        yield line.append_text(cut(why(tally), "dim"))
        variations = {at: f"{one.passed}/{one.total}" for at, one in sorted(tally.by_variation.items())}
        if verbose or len(variations) <= spare:
            spare -= len(variations)
            indent = state_width + id_width + passes_width + 2
            for index, passes in variations.items():
                yield cut(f"{passes:>{indent}}  {readable(tally.case.variations[index])!r}")
        else:
            yield cut(f"{'':<{state_width}}by variation: {'  '.join(variations.values())}")
    if rest := [tally.state for tally in listed[len(shown) :]]:
        states = ", ".join(f"{rest.count(state):,} {state}" for state in STATES if state in rest)
        yield plain(f"and {len(rest):,} more ({states}); --verbose lists every case", "dim")


def _quarantine_lines(summary: Summary) -> Iterator[Text]:
    width = min(60, max((len(tally.case.id) for tally in summary.quarantined), default=0))
    for tally in summary.quarantined:
        state = "recovered" if tally.has_recovered else tally.state
        text = f"  {tally.case.id:<{width}}  {_passes(tally):>5}  {state}: {tally.case.quarantine}"
        yield Text.assemble(coloured("quarantined"), plain(text))


def _passes(tally: Tally) -> str:
    return "" if tally.case.skipped else f"{tally.outcomes.passed}/{tally.outcomes.total}"


def _comparison_lines(content: RunContent, verbose: bool) -> Iterator[Text]:
    if changes := content.comparison:
        from nofluke.reports.comparisons import changed_cases, fact_lines

        label, pairs = changes.comparison.before.label, changes.comparison.pairs
        yield labelled("Against", plain(f"{label}, on {count(len(pairs), 'case')}"))
        yield from fact_lines(changes, verbose)
        yield from changed_cases(changes, verbose, with_quarantined=False)


def _regressed_check(result: Result, content: RunContent) -> Iterator[Text]:
    """Show a failure of the check that regressed, since the commonest failure may be an old one."""
    if content.comparison is None or not (rows := content.comparison.check_changes):
        return
    name, position = rows[0].check, result.position_of(rows[0].id)
    if result.summary.tallies[position].case.checks.count(name) > 1:
        return  # Another check of that name may be the one that failed.
    for trial in result.trials(position):
        if any(grade.check == name and grade.passed is False for grade in trial.grades):
            yield Text.assemble(("Regressed: ", "bold"), plain(f"check {name}"))
            yield from _example(result, trial, name)
            return


def _commonest_failure(result: Result) -> Iterator[Text]:
    failure = result.summary.commonest_failure
    trial = result.trial(failure.position, failure.trial) if failure else None
    if failure is None or trial is None or not result.case_of(trial).checks:
        return  # A file of outcomes has no reasons to compare.
    cause = f"check {failure.cause}" if trial.grades else failure.cause
    heading = "Commonest reason for no grade" if failure.status == "ungraded" else "Commonest failure"
    extent = f"{count(failure.trials, 'trial')} of {count(failure.cases, 'case')}"
    yield Text.assemble((f"{heading}: ", "bold"), plain(f"{cause}, in {extent}"))
    yield from _example(result, trial, failure.cause)


def _example(result: Result, trial: TrialRecord, check: str) -> Iterator[Text]:
    case = result.case_of(trial)
    yield cut(f"  example  {case.id}, trial {trial.index}")
    asked = case.variations[trial.variation] if case.opening is None else case.opening
    if asked is not None:
        yield cut(f"  input    {text_of(readable(asked))}")
    if trial.grades:
        yield cut(f"  output   {text_of(readable(trial.trace.output))}")
    reasons = (grade.reason for grade in trial.grades if (grade.check, grade.status) == (check, trial.status))
    yield plain(f"  reason   {next(reasons, trial.reason)[:300]}")


def _verdict_lines(summary: Summary, verbose: bool) -> Iterator[Text]:
    gates = summary.gate_results
    if not verbose:
        gates = [gate for gate in gates if gate.verdict != "passed"][:_GATES]
    if len(gates) > 1:  # The verdict's own reason covers a single one.
        for gate in gates:
            yield Text.assemble("gate ", coloured(gate.verdict), plain(f": {gate.reason}"))
    yield Text.assemble(coloured(summary.verdict, loud=True), "  ", plain(summary.reason))


def _variant_lines(summaries: Sequence[Summary]) -> Iterator[RenderableType]:
    from nofluke.reports.comparisons import changed_cases, variants_table

    first, trials = summaries[0], sum(summary.outcomes.total for summary in summaries)
    size = f"  {count(len(first.tallies), 'case')}, {count(trials, 'trial')}"
    yield Text.assemble(plain(first.run.suite, "bold"), size)
    yield from (Text(), variants_table(summaries), Text())
    for summary in summaries:
        run, content = summary.run, RunContent(summary)
        name = plain(f"{run.variant} ", "bold")
        yield Text.assemble(name, (f"(run {run.id})  ", "dim"), plain(summary.reason))
        lines = [*check_lines(content.checks, verbose=False), *_class_and_field_lines(content, verbose=False)]
        if summary.against_first:
            lines += changed_cases(content.comparisons[0], verbose=False, with_quarantined=False)
        yield from (cut("  ").append_text(line) for line in (*lines, *_quarantine_lines(summary)))
        yield from (fact.line for fact in content.held_out_facts())
        yield from (Text("  ").append_text(fact.line) for fact in content.judge_facts())
    yield from map(warning_line, dict.fromkeys(chain(*(summary.warnings for summary in summaries))))
    yield ""


def _overall_line(summaries: Sequence[Summary]) -> Text:
    deciding, clause = deciding_runs(summaries)
    titles = [summary.run.variant or summary.run.suite for summary in summaries]
    names = [
        title if titles.count(title) == 1 else f"{title} (run {summary.run.id})"
        for title, summary in zip(titles, summaries, strict=True)
        if summary in deciding
    ]
    return Text.assemble(coloured(deciding[0].verdict, loud=True), plain(f"  {clause}: {', '.join(names)}."))
