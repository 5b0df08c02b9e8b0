"""The reports of `nofluke skill` and `nofluke optimize`, for the terminal and as JSON."""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import unified_diff
from typing import Any

from rich.text import Text

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.formatting import p_text, percent
from nofluke.analysis.matching import Pair
from nofluke.analysis.run_rules import JointReport
from nofluke.analysis.summary import Summary
from nofluke.core.data import count
from nofluke.core.results import STATUSES, RunRecord
from nofluke.features.improve.superiority import SuperiorityTest
from nofluke.reports.changes import ComparisonContent
from nofluke.reports.comparisons import changed_cases
from nofluke.reports.text import coloured, dollars, duration, labelled, plain, visible, warning_line

_LISTED = 8
_DIFF_LINES = 40


def details_of(run: RunRecord) -> dict[str, Any]:
    assert run.kind is not None
    return run.kind.details


def joint_report(summaries: Sequence[Summary]) -> JointReport:
    kind = summaries[-1].run.kind
    if kind and kind.name == "skill":
        keys, sections = {"skill": _skill_document(summaries[-1])}, _skill_sections
    else:
        keys, sections = {"optimize": _search_document(summaries)}, _search_sections
    return JointReport(keys, lambda verbose: _terminal_lines(summaries, sections(summaries, verbose)))


def _skill_document(summary: Summary) -> dict[str, Any]:
    compared = summary.against_first
    assert isinstance(compared, SuperiorityTest)
    shifts = {metric: compared.shifts.get(metric) for metric in ("tokens", "seconds", "cost")}
    return {
        "name": details_of(summary.run)["name"],
        "pass_either_way": _ids(compared.pass_either_way),
        "fail_either_way": _ids(compared.fail_either_way),
        "added": {metric: shift and shift.after - shift.before for metric, shift in shifts.items()},
    }


def _ids(pairs: list[Pair]) -> list[str]:
    """Return the ids of the cases that are not held out."""
    return [new.id for _, new in pairs if not new.holdout]


def _search_document(summaries: Sequence[Summary]) -> dict[str, Any]:
    details, tested = details_of(summaries[-1].run), len(summaries) == 2
    search, prompt = details["search"], details["system"] if tested else None
    file, diff_file = details.get("files", (None, None))
    return {
        "recommended": summaries[-1].verdict == "passed",
        "prompt": prompt,
        "diff": prompt and prompt_diff(search["original"], prompt),
        "file": file,
        "diff_file": diff_file,
        "rounds": search["rounds"],
        "stopped": search["stopped"],
        "cost": details.get("cost"),
    }


def prompt_diff(original: str, proposed: str) -> str:
    """Return a unified diff of two prompts, in the form that `patch` reads."""
    old, new = (re.findall(r".*\n|.+", text) for text in (original, proposed))
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
        for line in unified_diff(old, new, "original", "proposed")
    )


def _terminal_lines(summaries: Sequence[Summary], sections: Iterable[Iterable[Text]]) -> Iterator[Text]:
    last = summaries[-1]
    warnings = dict.fromkeys(warning for summary in summaries for warning in summary.warnings)
    for section in (*sections, map(warning_line, warnings)):
        if lines := list(section):
            yield from (*lines, Text())
    if len(last.gate_results) > 1 and last.verdict != "passed":
        for gate_result in last.gate_results:
            yield Text.assemble("gate ", coloured(gate_result.verdict), plain(f": {gate_result.reason}"))
    yield Text.assemble(coloured(last.verdict, loud=True), "  ", plain(last.reason))


def _skill_sections(summaries: Sequence[Summary], verbose: bool) -> Iterator[Iterable[Text]]:
    last = summaries[-1]
    skill, trials = _skill_document(last), sum(summary.outcomes.total for summary in summaries)
    size = f"  {count(len(last.tallies), 'case')}, {count(trials, 'trial')}, with the skill and without"
    yield [Text.assemble(plain(skill["name"], "bold"), size)]
    yield _comparison_lines(summaries, ("Without", "With"))
    if last.finished and last.against_first:
        yield changed_cases(ComparisonContent(last.against_first), verbose)
        headings = {
            "pass_either_way": "Pass either way, so they cannot show a gain",
            "fail_either_way": "Fail either way",
        }
        yield [
            plain(f"{text}: {_listed(skill[key], verbose)}") for key, text in headings.items() if skill[key]
        ]


def _listed(ids: list[str], verbose: bool) -> str:
    if verbose or len(ids) <= _LISTED:
        return ", ".join(ids)
    return f"{', '.join(ids[:_LISTED])} and {len(ids) - _LISTED:,} more"


def _comparison_lines(summaries: Sequence[Summary], labels: tuple[str, str]) -> Iterator[Text]:
    """Yield a line for each of the two runs, and then how they differ."""
    for label, summary in zip(labels, summaries, strict=True):
        outcomes = summary.outcomes
        counts = ", ".join(f"{n:,} {status}" for status in STATUSES if (n := getattr(outcomes, status)))
        rate = percent(summary.rate.value) if summary.rate else "no trials"
        yield labelled(label, Text(rate, "bold"), f"  ({counts})  ", plain(f"run {summary.run.id}", "dim"))
        if (failure := summary.commonest_failure) and failure.status != "failed":
            cause = summary.tallies[failure.position].causes[failure.status, failure.cause]
            yield labelled("", plain(f"{failure.status}: {cause.reason[:200]}", "dim"))
    if summaries[-1].finished and (compared := summaries[-1].against_first):
        yield from (fact.line for fact in ComparisonContent(compared).rate_facts(arrow="->"))
        yield from _shift_lines(compared)


def _shift_lines(compared: SnapshotComparison) -> Iterator[Text]:
    has_scores = any(case.graded for pair in compared.pairs for case in pair)
    if has_scores and (score := compared.shifts.get("score")):
        yield labelled("Score", f"{score.before:.2f} -> {score.after:.2f}  (p = {p_text(score.p)})")
    added = []
    for metric, show in {"tokens": "{:,.0f} tokens".format, "seconds": duration, "cost": dollars}.items():
        if shift := compared.shifts.get(metric):
            change = shift.after - shift.before
            doubt = " (within luck)" if change and shift.p > 0.05 else ""
            added.append(f"{'-' if change < 0 else '+'}{show(abs(change))}{doubt}")
    if added:
        yield labelled("A trial", ", ".join(added))


def _search_sections(summaries: Sequence[Summary], verbose: bool) -> Iterator[Iterable[Text]]:
    first, found = summaries[0], _search_document(summaries)
    search = details_of(summaries[-1].run)["search"]
    limit = f" of {dollars(search['max_cost'])}" if search["max_cost"] else ""
    rounds = f"{len(found['rounds']) - 1} of {count(search['most_rounds'], 'round')}"
    yield [Text.assemble(plain(first.run.suite, "bold"), f"  {rounds}, cost {dollars(found['cost'])}{limit}")]
    stopped = [plain(f"Stopped early: {found['stopped']}.")] if found["stopped"] and found["prompt"] else []
    yield [Text("On the tuning cases", "bold"), *map(round_line, found["rounds"]), *stopped]
    for entry in found["rounds"]:
        if verbose and entry.get("reply") is not None:  # Earlier releases did not store it.
            heading = Text(f"The proposer's reply in round {entry['round']}", "bold")
            yield [heading, *(Text(visible(line, keep="\t")) for line in entry["reply"].split("\n"))]
    if found["prompt"] is None:
        return
    held = count(sum(tally.case.holdout for tally in first.tallies), "held-out case")
    heading = Text.assemble((f"On {held}", "bold"), f", looked at {count(first.run.holdout_look, 'time')}")
    yield [heading, *_comparison_lines(summaries, ("Original", "Proposed"))]
    yield _diff_lines(found["diff"], verbose)
    if found["file"]:
        yield [plain(f"Wrote {found['file']} and {found['diff_file']}.")]
    elif found["recommended"]:
        yield [plain("The whole prompt is under `optimize.prompt` in `nofluke show --json`.")]


def round_line(entry: dict[str, Any]) -> Text:
    """Return the line that sums up one round of the search."""
    line = labelled(f"Round {entry['round']}" if entry["round"] else "Original")
    if entry["pass_rate"] is not None:
        score = "" if entry["score"] is None else f"  score {entry['score']:.2f}"
        line.append(f"{percent(entry['pass_rate']):<6}{score}  ").append(f"run {entry['run']}  ", "dim")
    return line.append_text(plain(entry["note"] or "", "yellow"))


def _diff_lines(diff: str, verbose: bool) -> Iterator[Text]:
    lines = [line for line in diff.split("\n") if line and not line.startswith("\\")]
    for line in lines[: None if verbose else _DIFF_LINES]:
        yield Text(visible(line, keep="\t"), {"+": "green", "-": "red"}.get(line[0], ""))
    if not verbose and len(lines) > _DIFF_LINES:
        yield plain(f"and {count(len(lines) - _DIFF_LINES, 'more line')}; --verbose shows them all", "dim")
