"""`nofluke label`: asks for labels at the keyboard, or exports and imports them as a spreadsheet."""

import sys
from pathlib import Path

import typer
from rich.console import Console
from rich.text import Text

from nofluke.cli.output import output
from nofluke.core.data import count
from nofluke.core.errors import NoflukeError
from nofluke.core.results import RunRecord
from nofluke.features.calibrate.label_export import export_questions, import_labels
from nofluke.features.calibrate.labelling import LabelKey, Labelling, LabelRequest, questions
from nofluke.files.columns import Columns
from nofluke.reports.documents import FORMAT
from nofluke.reports.text import coloured, plain, warning_line
from nofluke.reports.timeline import entry, events
from nofluke.store.store import Store, store_path
from nofluke.workflows.results import one_run, result_of

_ANSWERS = {"y": True, "p": True, "n": False, "f": False}
_WIDTH = 20_000  # Characters of one value. A person must see what the judge saw.


def label(
    wanted: str | None,
    check: str | None,
    sample: int,
    out: Path | None,
    source: Path | None,
    path: Path | None,
    columns: Columns,
) -> None:
    if out is not None and source is not None:
        raise NoflukeError("--out and --from are two steps", "give one at a time")
    if columns and source is None:
        raise NoflukeError("--columns goes with --from", "leave it out")
    warnings: list[str] = []
    with Store(store_path(path)) as store:
        if source is not None:
            return _report(store, import_labels(store, source, wanted, warnings, columns), warnings)
        labelling = Labelling(store, one_run(store, wanted or "latest"))
        keys = questions(store, labelling.run, check, sample, answered=out is not None)
        if out is None:
            return _report(store, [(labelling.run, _ask(labelling, keys))], warnings)
        export_questions(labelling, keys, out)
    if output.as_json:
        document = {"format": FORMAT, "run": labelling.run.id, "file": str(out), "rows": len(keys)}
        return output.document(document)
    advice = f"Write yes or no under `human`, then: nofluke label --from {out}"
    return output.lines([plain(f"Wrote {count(len(keys), 'question')} to {out}. {advice}")])


def _ask(labelling: Labelling, keys: list[LabelKey]) -> int:
    """Ask each question, store each answer at once, and return how many were answered."""
    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    position, given = 0, set()
    while position < len(keys):
        console.print(*_lines(labelling.question(keys[position]), f"{position + 1}/{len(keys)}"), sep="\n")
        console.print(Text("y yes   n no   s skip   b back   q quit > ", "dim"), end="")
        while (key := _key()) not in (*_ANSWERS, "s", "b", "q"):
            pass
        console.print(key)
        if key == "q":
            break
        if key in _ANSWERS:
            labelling.save({keys[position]: _ANSWERS[key]})
            given.add(position)
        position = max(0, position + (-1 if key == "b" else 1))
    return len(given)


def _key() -> str:
    """Read one key from a terminal, or one line from a pipe. The end of input quits."""
    if sys.stdin.isatty():
        try:
            return typer.getchar().lower()
        except (EOFError, KeyboardInterrupt):
            return "q"
    line = sys.stdin.readline()
    word = line.strip().lower()
    if word in ("yes", "no", "pass", "fail", "skip", "back", "quit"):
        return word[0]
    return word if line else "q"


def _lines(question: LabelRequest, place: str) -> list[Text]:
    name = "a held-out case" if question.holdout else f"{question.case}, trial {question.trial}"
    lines = [Text(), Text.assemble((f"{place}  ", "bold"), plain(f"{name}  check {question.check}", "dim"))]
    facts = {
        "input": question.input,
        "files": ", ".join(question.files) or None,
        "expected": question.expected,
    }
    lines += [entry(label, value, _WIDTH) for label, value in facts.items() if value is not None]
    lines += events(question.trace, 600)
    if question.context is not None:  # Whole, since any part of it may be what supports a claim.
        lines.append(entry("context", question.context, 2 * len(question.context) + _WIDTH))
    lines.append(entry("output", question.output, _WIDTH))
    lines += [] if question.other is None else [entry("other", question.other, _WIDTH)]
    lines += [Text(), *(plain(line, "bold") for line in question.question.split("\n"))]
    earlier = f"You said {'yes' if question.answer else 'no'}."
    return lines if question.answer is None else [*lines, Text(earlier, "dim")]


def _report(store: Store, labelled: list[tuple[RunRecord, int]], warnings: list[str]) -> None:
    summaries = [(result_of(store, run).summary, number) for run, number in labelled]
    if output.as_json:
        runs = [
            {"run": one.run.id, "labels": number, "verdict": one.verdict, "reason": one.reason}
            for one, number in summaries
        ]
        total = sum(number for _, number in labelled)
        return output.document({"format": FORMAT, "labels": total, "runs": runs, "warnings": warnings})
    lines = [warning_line(warning) for warning in warnings]
    for summary, number in summaries:
        run, judges = summary.run, summary.judges
        lines.append(plain(f"Saved {count(number, 'label')} for run {run.id}."))
        if judges and judges.ratings.given_by("person"):
            lines.append(Text.assemble(coloured(summary.verdict, loud=True), "  ", plain(summary.reason)))
        if judges and any(label.check in judges.rubrics for label in judges.labels):
            lines.append(plain(f"To test the judge against them: nofluke calibrate {run.id}"))
    return output.lines(lines)
