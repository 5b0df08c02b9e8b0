"""The tables of classes and confusions, and of the fields of `matches`, as text and as JSON."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import ceil, floor
from typing import TYPE_CHECKING, Any, NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from nofluke.analysis.formatting import percent, points, span
from nofluke.analysis.summary import Summary
from nofluke.core.data import clip, count, quoted
from nofluke.reports.text import Fact, cut, labelled, more_line, visible
from nofluke.stats.classification import CLASS_METRICS, Estimate, Metric

if TYPE_CHECKING:
    from nofluke.analysis.classes import Confusion

_ROWS = 10
_NAME_WIDTH = 24
_MATRIX_WIDTH = 69  # What is left of 80 columns beside the labels.
_UNKNOWN_LABELS = 20
_NO_CLASS = ("unknown", "error", "ungraded")


class Figure(NamedTuple):
    """An estimate as text."""

    value: str
    interval: str
    brief: str  # The interval in whole percents, rounded outwards.


class ClassRow(NamedTuple):
    name: str
    cases: int
    figures: list[Figure]  # Precision, recall and F1.
    recall_change: str


class Matrix(NamedTuple):
    """Trials by expected class and answer. The columns are the classes, and then `others`."""

    classes: list[str]
    others: list[str]  # The ways of giving no class that occurred.
    rows: dict[str, list[int]]


class Mistake(NamedTuple):
    """One cell of the matrix, off its diagonal."""

    expected: str
    answer: str
    trials: int


class ClassContent:
    """What a report says about a classifier."""

    def __init__(self, summary: Summary, confusion: "Confusion") -> None:
        self.confusion = confusion
        self._gated = {confusion.classes.named(name): one for name, one in summary.gate.classes.items()}
        self.changes: dict[str, float] = {}
        if summary.comparisons and summary.finished:
            self.changes = confusion.recall_changes(summary.comparisons[-1])

    def facts(self) -> Iterator[Fact]:
        accuracy = self.confusion.accuracy
        yield Fact("Accuracy", f"({span(accuracy.interval)} on similar cases)", percent(accuracy.value))
        yield from self.notes()

    def notes(self) -> Iterator[Fact]:
        """Yield what the matrix does not show."""
        if labels := self.confusion.unknown_labels:
            named = [f"{quoted(label, 30)} ({trials:,})" for label, trials in labels.most_common(3)]
            rest = [f"and {count(len(labels) - 3, 'other label')}"] if len(labels) > 3 else []
            yield Fact("Unknown", ", ".join(named + rest))
        if not self.confusion.has_equal_trials:
            yield Fact("", "Each case weighs the same in a rate, but the matrix counts trials")

    @cached_property
    def rows(self) -> list[ClassRow]:
        """Return a row for each class: those that have a threshold, and then the worst first."""

        def rank(name: str) -> tuple[bool, float]:
            f1 = self.confusion.rows[name].estimate("f1")
            return name not in self._gated, f1.value if f1 else 0

        return [self._row(name) for name in sorted(self.confusion.rows, key=rank)]

    def _row(self, name: str) -> ClassRow:
        row, change = self.confusion.rows[name], self.changes.get(name)
        figures = [_figure(row.estimate(metric), self._threshold(name, metric)) for metric in CLASS_METRICS]
        moved = "" if change is None else points(round(change, 3) + 0.0, signed=True)
        return ClassRow(name, row.cases, figures, moved)

    def _threshold(self, name: str, metric: Metric) -> float | None:
        return getattr(self._gated.get(name), metric, None)

    @property
    def macro(self) -> ClassRow:
        figures = [_figure(self.confusion.macro(metric)) for metric in CLASS_METRICS]
        return ClassRow("macro average", len(self.confusion.tallies), figures, "")

    def matrix(self, most_classes: int) -> Matrix | None:
        """Return the confusion matrix, or None if it would have more classes than this."""
        if len(rows := self.confusion.rows) > most_classes:
            return None
        answers = {name: row.answers for name, row in rows.items() if row.cases}
        others = [kind for kind in _NO_CLASS if any(getattr(one, kind) for one in answers.values())]
        cells = {
            name: [*(one.classes[other] for other in rows), *(getattr(one, kind) for kind in others)]
            for name, one in answers.items()
        }
        return Matrix(list(rows), others, cells)

    @cached_property
    def mistakes(self) -> list[Mistake]:
        """Return the cells off the diagonal, the largest first."""
        found = []
        for name, row in self.confusion.rows.items():
            found += [Mistake(name, other, n) for other, n in row.answers.classes.items() if other != name]
            found += [
                Mistake(name, f"({kind})", n) for kind in _NO_CLASS if (n := getattr(row.answers, kind))
            ]
        return sorted(found, key=lambda mistake: -mistake.trials)

    def document(self) -> dict[str, Any]:
        confusion = self.confusion
        classes: dict[str, dict[str, Any]] = {}
        for name, row in confusion.rows.items():
            classes[name] = {
                "cases": row.cases,
                "trials": row.answers.total,
                **{str(metric): estimate_document(row.estimate(metric)) for metric in CLASS_METRICS},
                **{kind: getattr(row.answers, kind) for kind in _NO_CLASS},
                "recall_change": self.changes.get(name),
            }
        return {
            "accuracy": estimate_document(confusion.accuracy),
            "macro": {metric: estimate_document(confusion.macro(metric)) for metric in CLASS_METRICS},
            "classes": classes,
            "confusion": {name: dict(row.answers.classes) for name, row in confusion.rows.items()},
            "unknown_labels": dict(confusion.unknown_labels.most_common(_UNKNOWN_LABELS)),
        }

    def lines(self, verbose: bool) -> Iterator[Text]:
        """Lay the facts and tables out for the terminal."""
        yield from (fact.line for fact in self.facts())
        shown = self.rows if verbose else self.rows[:_ROWS]
        table = [["", "cases", "precision", "recall", "F1"]]
        for row in (*shown, self.macro):
            figures = (f"{one.value} {one.brief:<8}" for one in row.figures)
            table.append([row.name, f"{row.cases:,}", *figures])
        table[0][2:5] = (f"{heading:<13}" for heading in table[0][2:5])
        yield from _labelled("Classes", _aligned(table))
        if len(shown) < len(self.rows):
            yield labelled("", more_line(len(self.rows) - len(shown)))
        moved = sorted(
            (row for row in self.rows if self.changes.get(row.name)), key=lambda row: self.changes[row.name]
        )
        if changes := [f"{clip(row.name, _NAME_WIDTH)} {row.recall_change}" for row in moved]:
            yield Fact("Recall", ", ".join(changes if verbose else changes[:_ROWS])).line
        yield from self._confusion_lines(verbose)

    def _confusion_lines(self, verbose: bool) -> Iterator[Text]:
        if matrix := self.matrix(_ROWS):
            table = [["expected \\ answer", *matrix.classes, *(f"({kind})" for kind in matrix.others)]]
            table += [[name, *(f"{n:,}" if n else "." for n in row)] for name, row in matrix.rows.items()]
            if cell_len((lines := _aligned(table))[0]) <= _MATRIX_WIDTH:
                yield from _labelled("Confusion", lines)
                return
        shown = self.mistakes if verbose else self.mistakes[:_ROWS]
        table = [[one.expected, f"-> {one.answer}", count(one.trials, "trial")] for one in shown]
        yield from _labelled("Confusion", _aligned(table, left=2, width=_NAME_WIDTH + 3))
        if len(shown) < len(self.mistakes):
            yield labelled("", more_line(len(self.mistakes) - len(shown)))


class FieldRow(NamedTuple):
    check: str
    field: str
    cases: int
    accuracy: Figure


def field_rows(summary: Summary) -> list[FieldRow]:
    """Return a row for each field of each `matches` check, worst first."""
    found = [(check, *item) for check, fields in summary.fields.items() for item in fields.items()]
    found.sort(key=lambda one: one[2].accuracy.value)
    return [FieldRow(check, field, one.cases, _figure(one.accuracy)) for check, field, one in found]


def field_lines(rows: list[FieldRow], verbose: bool) -> Iterator[Text]:
    """Lay the fields out for the terminal."""
    shown, several = rows if verbose else rows[:6], len({row.check for row in rows}) > 1
    table = [
        [
            f"{row.check}: {row.field}" if several else row.field,
            f"{row.accuracy.value} {row.accuracy.brief:<8}",
        ]
        for row in shown
    ]
    yield from _labelled("Fields", _aligned(table, width=40))
    if len(shown) < len(rows):
        yield labelled("", more_line(len(rows) - len(shown)))


def add_classes_and_fields(document: dict[str, Any], summary: Summary) -> None:
    """Fill in the keys of a run's JSON that come from `classification` and `matches`."""
    if summary.confusion:
        document["classification"] = ClassContent(summary, summary.confusion).document()
    for check, fields in summary.fields.items():
        document["checks"][check]["fields"] = {
            name: {**estimate_document(one.accuracy), "cases": one.cases} for name, one in fields.items()
        }


def estimate_document(estimate: Estimate | None) -> dict[str, Any]:
    return {"value": estimate and estimate.value, "interval": estimate and list(estimate.interval)}


def _figure(estimate: Estimate | None, threshold: float | None = None) -> Figure:
    if estimate is None:
        return Figure("n/a", "", "")
    low, high = estimate.interval
    interval = span((floor(low * 1000) / 1000, ceil(high * 1000) / 1000))
    brief = f"({floor(low * 100)}-{ceil(high * 100)})"
    return Figure(percent(estimate.value, [threshold or 1]), interval, brief)


def _labelled(label: str, lines: Sequence[str]) -> Iterator[Text]:
    return (cut("").append_text(labelled("" if at else label, cut(line))) for at, line in enumerate(lines))


def _aligned(table: list[list[str]], left: int = 1, width: int = _NAME_WIDTH) -> list[str]:
    """Return a table's lines. Its first `left` columns are flush left, and the rest flush right."""
    rows = [[clip(visible(cell), width) for cell in row] for row in table]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(at: int, cell: str) -> str:
        return set_cell_size(cell, widths[at]) if at < left else " " * (widths[at] - cell_len(cell)) + cell

    return ["  ".join(padded(at, cell) for at, cell in enumerate(row)).rstrip() for row in rows]
