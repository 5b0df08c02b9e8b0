"""What the pages, Markdown and JUnit say of a run in the same words."""

from collections.abc import Iterable, Sequence

from rich.text import Text

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.summary import Summary, worst
from nofluke.core.results import RunRecord, Verdict
from nofluke.reports.comparisons import UNITS, comparison_figures
from nofluke.reports.judges import judge_lines


def title_of(run: RunRecord) -> str:
    return f"{run.suite} ({run.variant})" if run.variant else run.suite


def overall(summaries: Sequence[Summary]) -> tuple[Verdict, str]:
    """The verdict that sets the exit code, and its reason."""
    if len(summaries) == 1 or summaries[-1].rules.joint_report(summaries):
        return summaries[-1].verdict, summaries[-1].reason
    verdict = worst([summary.verdict for summary in summaries])
    deciding = [summary for summary in summaries if summary.verdict == verdict]
    did = "could not be decided" if verdict == "undecided" else verdict
    said = (
        f"{len(deciding)} of {len(summaries)} {'variants' if summaries[0].run.variant else 'suites'} {did}."
    )
    if verdict == "passed":
        return verdict, said
    return verdict, f"{said} {deciding[0].run.variant or deciding[0].run.suite}: {deciding[0].reason}"


def judge_facts(summary: Summary) -> list[tuple[str, str]]:
    return _facts(judge_lines(summary))


def shift_facts(comparison: SnapshotComparison, *, every_figure: bool) -> list[tuple[str, str]]:
    """How score, cost, tokens and time moved."""
    names = [name for name, _ in UNITS.values()]
    facts = _facts(comparison_figures(comparison, every_figure=every_figure))
    return [(label, said.replace("->", "→")) for label, said in facts if label in names]


def _facts(lines: Iterable[Text]) -> list[tuple[str, str]]:
    """Lines of the terminal's summary, each as its label and the rest."""
    parts = (line.plain.partition(" ") for line in lines)
    return [(label, rest.strip()) for label, _, rest in parts]
