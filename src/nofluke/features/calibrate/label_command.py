"""`nofluke label`: asks for labels at the keyboard, or exports and imports them as a spreadsheet."""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import typer
from rich.console import Console
from rich.text import Text

from nofluke.cli.output import output
from nofluke.core.data import count
from nofluke.core.errors import NoflukeError, suggest
from nofluke.core.results import RunRecord
from nofluke.features.calibrate.label_export import export_questions, import_labels
from nofluke.features.calibrate.labelling import Item, Labelling, LabelRequest, round_of, runs_to_label
from nofluke.files.columns import Columns
from nofluke.reports.documents import FORMAT
from nofluke.reports.text import coloured, plain, visible, warning_line
from nofluke.reports.timeline import entry, events
from nofluke.store.store import Store, store_path
from nofluke.workflows.results import result_of

_ANSWERS = {"y": True, "p": True, "n": False, "f": False}
_WIDTH = 10**9  # No value is cut, since a person must see what the judge saw.
_RESULT_WIDTH = 4000  # Of a tool's result. A judge is shown no more either.


class Choice(NamedTuple):
    """The flags that say which questions to ask."""

    check: str | None
    sample: int
    case: str | None
    trial: int | None


def label(
    wanted: str | None,
    choice: Choice,
    out: Path | None,
    source: Path | None,
    path: Path | None,
    columns: Columns,
) -> None:
    if out is not None and source is not None:
        raise NoflukeError("--out and --from are two steps", "give one at a time")
    if columns and source is None:
        raise NoflukeError("--columns goes with --from", "leave it out")
    if choice.trial is not None and choice.case is None:
        raise NoflukeError("--trial goes with --case", "name the trial's case")
    if choice.case is not None and source is not None:
        raise NoflukeError("--from reads every labelled row", "leave out --case")
    warnings: list[str] = []
    with Store(store_path(path)) as store:
        if source is not None:
            return _report(store, import_labels(store, source, wanted, warnings, columns), warnings)
        labellings = [Labelling(store, run) for run in runs_to_label(store, wanted or "latest")]
        if choice.case is None:
            items = round_of(labellings, choice.check, choice.sample, answered=out is not None)
        else:
            items = _questions_of_case(labellings, choice.case, choice)
        if out is None:
            given = _ask(items)
            return _report(store, [(one.run, given[one.run.id]) for one in labellings], warnings)
        export_questions(labellings, items, out)
    if output.as_json:
        ids = [one.run.id for one in labellings]
        document = {"format": FORMAT, "run": ids[-1], "runs": ids, "file": str(out), "rows": len(items)}
        return output.document(document)
    advice = f"Write yes or no under `human`, then: nofluke label --from {out}"
    return output.lines([plain(f"Wrote {count(len(items), 'question')} to {out}. {advice}")])


def _questions_of_case(labellings: list[Labelling], case_id: str, choice: Choice) -> list[Item]:
    """Return every question about one case, or one of its trials, whether or not it has a label."""
    items = []
    for labelling in labellings:
        labelling.catch_up()
        _, case = labelling.case(case_id)
        names = [question.name for question in case.questions]
        if choice.check is not None and choice.check not in names:
            problem = f"case {case_id!r} has no check {choice.check!r} to label"
            raise NoflukeError(problem, suggest(choice.check, names))
        for index in range(case.trials) if choice.trial is None else [choice.trial]:
            asked = labelling.asked_in(case_id, index)
            items += [(labelling, one.key) for one in asked if choice.check in (None, one.question.name)]
    if not items:
        where = "any trial" if choice.trial is None else f"trial {choice.trial}"
        problem = f"no `human` or `judge` check was asked in {where} of case {case_id!r}"
        raise NoflukeError(problem, "`nofluke show --case` lists its trials")
    return items


def _ask(items: list[Item]) -> Counter[str]:
    """Ask each question, store each answer at once, and return how many were answered in each run."""
    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    position, given = 0, set()
    while position < len(items):
        labelling, asked = items[position]
        console.print(*_lines(labelling.question(asked), f"{position + 1}/{len(items)}"), sep="\n")
        console.print(Text("y yes   n no   s skip   b back   q quit > ", "dim"), end="")
        while (key := _key()) not in (*_ANSWERS, "s", "b", "q"):
            pass
        console.print(key)
        if key == "q":
            break
        if key in _ANSWERS:
            labelling.save({asked: _ANSWERS[key]})
            given.add(position)
        position = max(0, position + (-1 if key == "b" else 1))
    return Counter(items[position][0].run.id for position in given)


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
    lines += _task_lines(question)
    lines += events(question.trace, _WIDTH, _RESULT_WIDTH)
    if question.context is not None:
        lines.append(entry("context", question.context, _WIDTH))
    lines.append(entry("output", question.output, _WIDTH))
    lines += [] if question.other is None else [entry("other", question.other, _WIDTH)]
    lines += [Text(), *(plain(line, "bold") for line in question.question.split("\n"))]
    earlier = f"You said {'yes' if question.answer else 'no'}."
    return lines if question.answer is None else [*lines, Text(earlier, "dim")]


def _task_lines(question: LabelRequest) -> Iterator[Text]:
    """Yield what the agent was asked. A conversation that is in the trace is printed with that."""
    messages, is_in_trace = question.conversation
    if not messages and question.input is not None:
        yield entry("input", question.input, _WIDTH)
    if not is_in_trace:
        yield from (entry(visible(message["role"]), message["content"], _WIDTH) for message in messages)
    if question.files:
        yield entry("files", ", ".join(question.files), _WIDTH)
    if question.expected is not None:
        yield entry("expected", question.expected, _WIDTH)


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
        variant = f" ({run.variant})" if len(summaries) > 1 and run.variant else ""
        lines.append(plain(f"Saved {count(number, 'label')} for run {run.id}{variant}."))
        if judges and judges.ratings.given_by("person"):
            lines.append(Text.assemble(coloured(summary.verdict, loud=True), "  ", plain(summary.reason)))
        if judges and any(label.check in judges.rubrics for label in judges.labels):
            lines.append(plain(f"To test the judge against them: nofluke calibrate {run.id}"))
    return output.lines(lines)
