"""Write results as JUnit XML, which holds a failure or an error exactly when the exit code is not 0."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.race import race_of, why_dropped
from nofluke.analysis.summary import Summary
from nofluke.core.data import clip, count
from nofluke.core.results import StatusCounts, Tally
from nofluke.reports.changes import ComparisonContent
from nofluke.reports.content import RunContent, why
from nofluke.reports.text import passes_text, visible

_Tag = Literal["failure", "error", "skipped"]
_TOTALS = {"failures": "failure", "errors": "error", "skipped": "skipped"}
_CAUSES = 10
_NOT_XML = {0xFFFE: r"\ufffe", 0xFFFF: r"\uffff"}


class _Test(NamedTuple):
    name: str
    tag: _Tag | None  # None if it passed.
    message: str
    detail: str = ""
    seconds: float = 0.0


def runs_xml(summaries: Sequence[Summary]) -> str:
    dropped = race.dropped if (race := race_of(summaries)) else []
    contents = map(RunContent, summaries)
    return _document([_dropped_suite(one) if one.summary in dropped else _run_suite(one) for one in contents])


def comparison_xml(comparison: SnapshotComparison) -> str:
    content, tests = ComparisonContent(comparison), []
    fallen = _fallen_checks([content])
    tag: _Tag = "failure" if content.verdict == "worse" else "error"
    for old, new in comparison.pairs:
        if not new.holdout:
            passes = f"{passes_text(new.all_outcomes)}; before, {passes_text(old.outcomes)}"
            message = "; ".join([*fallen.get(new.id, ()), passes])
            example = str((new.failure or {}).get("reason", ""))
            tests.append(_Test(new.id, tag if new.id in content.blamed else None, message, example))
    tests += [_Test(key, "skipped", f"not compared: {text}") for key, text in comparison.not_compared.items()]
    if content.verdict in ("worse", "undecided") and not any(test.tag == tag for test in tests):
        tests.append(_Test("(verdict)", tag, content.reason))
    return _document([_suite(content.title, tests, verdict=content.verdict, reason=content.reason)])


def _run_suite(content: RunContent) -> Element:
    summary, tests = content.summary, list(_case_tests(content))
    tag: _Tag = "failure" if summary.verdict == "failed" else "error"
    # A crash is an error even in a run that failed. Drift or a missing baseline is no one case's doing.
    explaining = (tag, "error") if summary.outcomes.error else (tag,)
    if summary.verdict != "passed" and not any(test.tag in explaining for test in tests):
        tests.append(_Test("(verdict)", tag, summary.reason))
    suite = _suite(content.title, tests, run=summary.run.id, verdict=summary.verdict, reason=summary.reason)
    if summary.run.started:
        suite.set("timestamp", summary.run.started.removesuffix("+00:00"))
    return suite


def _dropped_suite(content: RunContent) -> Element:
    """Return a variant that a race dropped as one skipped test, since it has no say in the exit code."""
    run = content.summary.run
    return _suite(content.title, [_Test("(race)", "skipped", why_dropped(run))], run=run.id)


def _case_tests(content: RunContent) -> Iterator[_Test]:
    summary, fallen = content.summary, _fallen_checks(content.comparisons)
    reason = summary.reason
    for tally in summary.visible:
        case, outcomes, seconds = tally.case, tally.outcomes, tally.sums["seconds"].total
        if not outcomes.total:
            yield _Test(case.id, "skipped", why(tally) or "the run ended before this case's turn")
        elif case.quarantine:
            recovered = "recovered: " if tally.has_recovered else ""
            message = f"quarantined: {case.quarantine} ({recovered}{passes_text(outcomes)})"
            yield _Test(case.id, "skipped", message, "\n".join(_causes(tally)), seconds)
        else:
            tag = _tag_of_blamed(outcomes, summary) if case.id in content.blamed else None
            message = ": ".join(filter(None, [passes_text(outcomes), clip(why(tally), 300)]))
            ending = f"The run: {reason}" if tag else "No gate was missed for this case."
            detail = "" if outcomes.passed == outcomes.total else "\n".join([*_causes(tally), ending])
            yield _Test(case.id, tag, "; ".join([*fallen.get(case.id, ()), message]), detail, seconds)
    if held := [tally for tally in summary.tallies if tally.case.holdout]:
        outcomes = sum((tally.outcomes for tally in held), StatusCounts())
        is_blamed = any(tally.case.id in content.blamed for tally in held)
        tag = _tag_of_blamed(outcomes, summary) if is_blamed else None
        seconds = sum(tally.sums["seconds"].total for tally in held)
        yield _Test("(held-out cases)", tag, passes_text(outcomes), reason if tag else "", seconds)


def _fallen_checks(comparisons: Sequence[ComparisonContent]) -> dict[str, list[str]]:
    """Say, by case id, how each check that regressed fell there."""
    fallen: dict[str, list[str]] = {}
    for comparison in comparisons:
        for row in comparison.check_changes:
            was, now = row.passes
            fallen.setdefault(row.id, []).append(f"check {row.check} fell from {was} to {now}")
    return fallen


def _tag_of_blamed(outcomes: StatusCounts, summary: Summary) -> _Tag | None:
    if summary.verdict == "undecided":  # Then no gate was missed, and only the ungraded trials are at issue.
        return "error" if outcomes.ungraded else None
    return "failure" if outcomes.failed else "error"


def _causes(tally: Tally) -> Iterator[str]:
    for (status, _), cause in sorted(tally.causes.items(), key=lambda item: -item[1].trials)[:_CAUSES]:
        example = f"trial {cause.example}: {clip(cause.reason, 1000)}"
        yield f"{status} in {count(cause.trials, 'trial')}, such as {example}"


def _suite(name: str, tests: list[_Test], **facts: str) -> Element:
    suite = Element("testsuite", name=_safe(name), tests=str(len(tests)))
    for total, tag in _TOTALS.items():
        suite.set(total, str(sum(test.tag == tag for test in tests)))
    suite.set("time", f"{sum(test.seconds for test in tests):.3f}")
    properties = SubElement(suite, "properties")
    for key, value in facts.items():
        SubElement(properties, "property", name=key, value=_safe(value))
    for test in tests:
        case = SubElement(suite, "testcase", classname=_safe(name), name=_safe(test.name))
        case.set("time", f"{test.seconds:.3f}")
        text = _safe(f"{test.message}\n{test.detail}".strip(), keep="\n")
        if test.tag:
            SubElement(case, test.tag, message=_safe(test.message)).text = text
        else:
            SubElement(case, "system-out").text = text
    return suite


def _document(suites: list[Element]) -> str:
    root = Element("testsuites", name="nofluke")
    for total in ("tests", *_TOTALS):
        root.set(total, str(sum(int(suite.attrib[total]) for suite in suites)))
    root.set("time", f"{sum(float(suite.attrib['time']) for suite in suites):.3f}")
    root.extend(suites)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _safe(text: str, keep: str = "") -> str:
    """Spell out the characters that no XML reader accepts, since ElementTree would write them."""
    return visible(text, keep).translate(_NOT_XML)
