"""`--out`: results as files."""

import csv
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.core.errors import NoflukeError
from nofluke.files.atomic import atomic_write
from nofluke.files.text import shown
from nofluke.reports.comparisons import comparison_document
from nofluke.reports.documents import FORMAT, runs_document, trial_document
from nofluke.reports.junit import comparison_xml, runs_xml
from nofluke.reports.markdown import comparison_markdown, fitted, runs_markdown
from nofluke.reports.result import Result
from nofluke.reports.text import spreadsheet_cell

_COLUMNS = (
    *("run", "suite", "case", "trial", "status", "passed", "score", "reason", "input", "output"),
    *("seconds", "cost", "tokens", "input_tokens", "output_tokens", "tags", "variant", "top_up"),
)
_BASELINE_HEAD = re.compile(rb'"format":\s*\d+,\s*"baseline":')


def check_targets(targets: Sequence[Path], inputs: Sequence[Path], *, comparing: bool = False) -> None:
    """Before the run, so that no call is paid for and then has nowhere to go."""
    endings = list(_COMPARISON_FORMS if comparing else _WRITERS)
    for target in targets:
        folder = next(parent for parent in target.parents if parent.exists())
        if target.suffix.lower() not in endings:
            raise NoflukeError(
                f"cannot write {shown(target)}", f"end its name in one of: {', '.join(endings)}"
            )
        if target.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
            raise NoflukeError(
                f"cannot write {shown(target)}", "choose a file in a folder that you may write to"
            )
        if target.resolve() in [path.resolve() for path in inputs]:
            raise NoflukeError(
                f"{shown(target)} is an input, and would be overwritten", "choose another name"
            )
        if target.suffix.lower() == ".json" and _is_baseline(target):
            raise NoflukeError(
                f"{shown(target)} is a baseline, and would be overwritten",
                "choose another name; to save a new baseline, use `nofluke accept`",
            )


def _is_baseline(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return bool(_BASELINE_HEAD.search(file.read(200)))
    return False


def export(results: Sequence[Result], targets: Sequence[Path]) -> None:
    for target in targets:
        with atomic_write(target) as file:
            _WRITERS[target.suffix.lower()](results, file)


def export_comparison(
    comparison: SnapshotComparison, sides: Sequence[Result], targets: Sequence[Path]
) -> None:
    """`sides` are the run before and the run after. Only HTML needs them, for their traces."""
    for target in targets:
        with atomic_write(target) as file:
            file.write(_COMPARISON_FORMS[target.suffix.lower()](comparison, sides))


def _trial_documents(results: Sequence[Result]) -> Iterator[dict[str, Any]]:
    for result in results:
        yield from (
            trial_document(result, trial) for trial in result.trials() if not result.case_of(trial).holdout
        )


def _write_json(results: Sequence[Result], file: TextIO) -> None:
    json.dump(runs_document([result.summary for result in results]), file, indent=2, ensure_ascii=False)
    file.write("\n")


def _write_json_lines(results: Sequence[Result], file: TextIO) -> None:
    file.writelines(json.dumps(document) + "\n" for document in _trial_documents(results))


def _write_csv(results: Sequence[Result], file: TextIO) -> None:
    table = csv.writer(file)
    table.writerow(_COLUMNS)
    for document in _trial_documents(results):
        table.writerow(_cell(document[column], is_metric=column != "output") for column in _COLUMNS)


def _cell(value: Any, *, is_metric: bool) -> str:
    return "" if value is None and is_metric else spreadsheet_cell(value)


def _write_junit(results: Sequence[Result], file: TextIO) -> None:
    file.write(runs_xml([result.summary for result in results]))


def _write_markdown(results: Sequence[Result], file: TextIO) -> None:
    file.write(fitted(runs_markdown(results)))


def _write_html(results: Sequence[Result], file: TextIO) -> None:
    from nofluke.reports.pages.report import runs_html

    file.write(runs_html(results))


def _comparison_json(comparison: SnapshotComparison, _: Sequence[Result]) -> str:
    return json.dumps({"format": FORMAT, **comparison_document(comparison)}, indent=2) + "\n"


def _comparison_html(comparison: SnapshotComparison, sides: Sequence[Result]) -> str:
    from nofluke.reports.pages.report import comparison_html

    return comparison_html(comparison, *sides)


_WRITERS: dict[str, Callable[[Sequence[Result], TextIO], None]] = {
    ".json": _write_json,
    ".jsonl": _write_json_lines,
    ".csv": _write_csv,
    ".xml": _write_junit,
    ".md": _write_markdown,
    ".html": _write_html,
}
_COMPARISON_FORMS: dict[str, Callable[[SnapshotComparison, Sequence[Result]], str]] = {
    ".json": _comparison_json,
    ".xml": lambda comparison, _: comparison_xml(comparison),
    ".md": lambda comparison, _: fitted(comparison_markdown(comparison)),
    ".html": _comparison_html,
}
