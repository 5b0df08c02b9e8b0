"""What `nofluke skill` and `nofluke optimize` found, in the terminal and as JSON."""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import unified_diff
from typing import Any

from rich.text import Text

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.formatting import p_text, percent
from nofluke.analysis.matching import Pair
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


def _is_skill(summary: Summary) -> bool:
    return summary.run.kind is not None and summary.run.kind.name == "skill"


def json_keys(summaries: Sequence[Summary]) -> dict[str, Any]:
    if _is_skill(summaries[-1]):
        return {"skill": _skill_document(summaries[-1])}
    return {"optimize": _search_document(summaries)}


def _skill_document(summary: Summary) -> dict[str, Any]:
    compared = summary.against_first
    assert isinstance(compared, SuperiorityTest)
    shifts = {figure: compared.shifts.get(figure) for figure in ("tokens", "seconds", "cost")}
    return {
        "name": details_of(summary.run)["name"],
        "pass_either_way": _ids(compared.pass_either_way),
        "fail_either_way": _ids(compared.fail_either_way),
        "added": {figure: shift and shift.after - shift.before for figure, shift in shifts.items()},
    }


def _ids(pairs: list[Pair]) -> list[str]:
    return [new.id for _, new in pairs if not new.holdout]


def _search_document(summaries: Sequence[Summary]) -> dict[str, Any]:
    contest, tested = details_of(summaries[-1].run), len(summaries) == 2
    search, prompt = contest["search"], contest["system"] if tested else None
    file, diff_file = contest.get("files", (None, None))
    return {
        "recommended": summaries[-1].verdict == "passed",
        "prompt": prompt,
        "diff": prompt and prompt_diff(search["original"], prompt),
        "file": file,
        "diff_file": diff_file,
        "rounds": search["rounds"],
        "stopped": search["stopped"],
        "cost": contest.get("cost"),
    }


def prompt_diff(original: str, proposed: str) -> str:
    """As `patch` reads it."""
    old, new = (re.findall(r".*\n|.+", text) for text in (original, proposed))
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
        for line in unified_diff(old, new, "original", "proposed")
    )


def terminal_lines(summaries: Sequence[Summary], verbose: bool) -> Iterator[Text]:
    last = summaries[-1]
    is_skill = _is_skill(last)
    warnings = dict.fromkeys(warning for summary in summaries for warning in summary.warnings)
    sections = _skill_sections(summaries, verbose) if is_skill else _search_sections(summaries, verbose)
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
    yield _sides(summaries, ("Without", "With"))
    if last.finished and last.against_first:
        yield changed_cases(ComparisonContent(last.against_first), verbose)
        yield [
            plain(f"{heading}: {_listed(ids, verbose)}")
            for heading, ids in (
                ("Pass either way, so they cannot show a gain", skill["pass_either_way"]),
                ("Fail either way", skill["fail_either_way"]),
            )
            if ids
        ]


def _listed(ids: list[str], verbose: bool) -> str:
    shown = ids[: None if verbose else _LISTED]
    return ", ".join(shown) + (f" and {len(ids) - len(shown):,} more" if len(shown) < len(ids) else "")


def _sides(summaries: Sequence[Summary], labels: tuple[str, str]) -> Iterator[Text]:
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
    if (score := compared.shifts.get("score")) and any(
        case.graded for pair in compared.pairs for case in pair
    ):
        yield labelled("Score", f"{score.before:.2f} -> {score.after:.2f}  (p = {p_text(score.p)})")
    units = {"tokens": "{:,.0f} tokens".format, "seconds": duration, "cost": dollars}
    added = [
        f"{'-' if shift.after < shift.before else '+'}{show(abs(shift.after - shift.before))}"
        + " (within luck)" * (shift.p > 0.05 and shift.after != shift.before)
        for figure, show in units.items()
        if (shift := compared.shifts.get(figure))
    ]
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
    for entry in found["rounds"] if verbose else ():
        if entry.get("reply") is not None:  # Earlier releases did not keep it.
            heading = Text(f"The proposer's reply in round {entry['round']}", "bold")
            yield [heading, *(Text(visible(line, keep="\t")) for line in entry["reply"].split("\n"))]
    if found["prompt"] is None:
        return
    held = count(sum(tally.case.holdout for tally in first.tallies), "held-out case")
    heading = Text.assemble((f"On {held}", "bold"), f", looked at {count(first.run.holdout_look, 'time')}")
    yield [heading, *_sides(summaries, ("Original", "Proposed"))]
    yield _diff_lines(found["diff"], verbose)
    if found["file"]:
        yield [plain(f"Wrote {found['file']} and {found['diff_file']}.")]
    elif found["recommended"]:
        yield [plain("The whole prompt is under `optimize.prompt` in `nofluke show --json`.")]


def round_line(entry: dict[str, Any]) -> Text:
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
