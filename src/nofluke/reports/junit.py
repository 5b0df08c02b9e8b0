"""JUnit XML. It holds a failure or an error exactly when the exit code is not 0."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.percent import sentence
from nofluke.analysis.summary import Summary, has_recovered
from nofluke.core.data import clip, count
from nofluke.core.results import STATUSES, StatusCounts, Tally
from nofluke.reports.checks import fallen_checks
from nofluke.reports.failures import blamed_cases, blamed_in
from nofluke.reports.headlines import title_of
from nofluke.reports.terminal import why
from nofluke.reports.text import visible

_Kind = Literal["failure", "error", "skipped"]
_TOTALS = {"failures": "failure", "errors": "error", "skipped": "skipped"}
_CAUSES = 10
_NOT_XML = {0xFFFE: r"\ufffe", 0xFFFF: r"\uffff"}


@dataclass
class _Test:
    name: str
    kind: _Kind | None  # None if it passed.
    message: str
    detail: str = ""
    seconds: float = 0.0


def runs_xml(summaries: Sequence[Summary]) -> str:
    return _document([_run_suite(summary) for summary in summaries])


def comparison_xml(comparison: SnapshotComparison) -> str:
    blamed, tests = blamed_in(comparison), []
    fallen = _fallen_checks(comparison)
    kind: _Kind = "failure" if comparison.verdict == "worse" else "error"
    for old, new in comparison.pairs:
        if not new.holdout:
            message = f"{_passes(new.whole or new.outcomes)}; before, {_passes(old.outcomes)}"
            message = "; ".join([*fallen.get(new.id, ()), message])
            example = str((new.failure or {}).get("reason", ""))
            tests.append(_Test(new.id, kind if new.id in blamed else None, message, example))
    tests += [_Test(case, "skipped", f"not compared: {of}") for case, of in comparison.not_compared.items()]
    facts = {"verdict": comparison.verdict, "reason": sentence(comparison.reason)}
    if comparison.verdict in ("worse", "undecided") and not any(test.kind == kind for test in tests):
        tests.append(_Test("(verdict)", kind, facts["reason"]))
    return _document([_suite(f"{comparison.after.label} against {comparison.before.label}", facts, tests)])


def _run_suite(summary: Summary) -> Element:
    tests = list(_case_tests(summary))
    kind: _Kind = "failure" if summary.verdict == "failed" else "error"
    # A crash is an error even in a run that failed. Drift or a missing baseline is no one case's doing.
    explaining = (kind, "error") if summary.outcomes.error else (kind,)
    if summary.verdict != "passed" and not any(test.kind in explaining for test in tests):
        tests.append(_Test("(verdict)", kind, summary.reason))
    facts = {"run": summary.run.id, "verdict": summary.verdict, "reason": summary.reason}
    suite = _suite(title_of(summary.run), facts, tests)
    if summary.run.started:
        suite.set("timestamp", summary.run.started.removesuffix("+00:00"))
    return suite


def _case_tests(summary: Summary) -> Iterator[_Test]:
    blamed, reason = blamed_cases(summary), summary.reason
    fallen = _fallen_checks(summary.against_first, summary.against_baseline)
    for tally in summary.visible:
        outcomes = tally.outcomes
        if not outcomes.total:
            yield _Test(tally.case.id, "skipped", why(tally) or "the run ended before this case's turn")
            continue
        if tally.case.quarantine:
            passes = "recovered: " * has_recovered(tally) + _passes(outcomes)
            said = f"quarantined: {tally.case.quarantine} ({passes})"
            yield _Test(
                tally.case.id, "skipped", said, "\n".join(_causes(tally)), tally.sums["seconds"].total
            )
            continue
        kind = _kind(outcomes, summary) if tally.case.id in blamed else None
        message = ": ".join(filter(None, [_passes(outcomes), clip(why(tally), 300)]))
        message = "; ".join([*fallen.get(tally.case.id, ()), message])
        detail = [*_causes(tally), f"The run: {reason}" if kind else "No gate was missed for this case."]
        shown = "" if outcomes.passed == outcomes.total else "\n".join(detail)
        yield _Test(tally.case.id, kind, message, shown, tally.sums["seconds"].total)
    if held := [tally for tally in summary.tallies if tally.case.holdout]:
        outcomes = StatusCounts(
            *(sum(getattr(tally.outcomes, status) for tally in held) for status in STATUSES)
        )
        kind = _kind(outcomes, summary) if any(tally.case.id in blamed for tally in held) else None
        seconds = sum(tally.sums["seconds"].total for tally in held)
        yield _Test("(held-out cases)", kind, _passes(outcomes), reason if kind else "", seconds)


def _fallen_checks(*comparisons: SnapshotComparison | None) -> dict[str, list[str]]:
    """Say, by case id, how each check that regressed fell there."""
    fallen: dict[str, list[str]] = {}
    for one in (one for comparison in filter(None, comparisons) for one in fallen_checks(comparison)):
        was, now = ("{passed}/{trials}".format(**one[side]) for side in ("before", "after"))
        fallen.setdefault(one["id"], []).append(f"check {one['check']} fell from {was} to {now}")
    return fallen


def _kind(outcomes: StatusCounts, summary: Summary) -> _Kind | None:
    if summary.verdict == "undecided":  # Then no gate was missed, and only the ungraded trials are at issue.
        return "error" if outcomes.ungraded else None
    return "failure" if outcomes.failed else "error"


def _passes(outcomes: StatusCounts) -> str:
    return f"{outcomes.passed:,} of {count(outcomes.total, 'trial')} passed"


def _causes(tally: Tally) -> Iterator[str]:
    for (status, _), cause in sorted(tally.causes.items(), key=lambda item: -item[1].trials)[:_CAUSES]:
        example = f"trial {cause.example}: {clip(cause.reason, 1000)}"
        yield f"{status} in {count(cause.trials, 'trial')}, such as {example}"


def _suite(name: str, facts: dict[str, str], tests: list[_Test]) -> Element:
    suite = Element("testsuite", name=_safe(name), tests=str(len(tests)))
    for total, kind in _TOTALS.items():
        suite.set(total, str(sum(test.kind == kind for test in tests)))
    suite.set("time", f"{sum(test.seconds for test in tests):.3f}")
    properties = SubElement(suite, "properties")
    for key, value in facts.items():
        SubElement(properties, "property", name=key, value=_safe(value))
    for test in tests:
        case = SubElement(
            suite, "testcase", classname=_safe(name), name=_safe(test.name), time=f"{test.seconds:.3f}"
        )
        said = _safe(f"{test.message}\n{test.detail}".strip(), keep="\n")
        if test.kind:
            SubElement(case, test.kind, message=_safe(test.message)).text = said
        else:
            SubElement(case, "system-out").text = said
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
    """ElementTree writes whatever it is given, even characters that no XML reader accepts."""
    return visible(text, keep).translate(_NOT_XML)
