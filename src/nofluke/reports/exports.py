"""Write results to the files that `--out` names. A format's module is imported only when it is asked for."""

import csv
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from nofluke.core.errors import NoflukeError
from nofluke.files.atomic import atomic_write
from nofluke.files.text import shown
from nofluke.reports.documents import FORMAT, runs_document, trial_document
from nofluke.reports.result import Result
from nofluke.reports.text import spreadsheet_cell

if TYPE_CHECKING:
    from nofluke.analysis.comparison import SnapshotComparison

_RUN_ENDINGS = (".json", ".jsonl", ".csv", ".xml", ".md", ".html")
_COMPARISON_ENDINGS = (".json", ".xml", ".md", ".html")
_COLUMNS = (
    *("run", "suite", "case", "trial", "status", "passed", "score", "reason", "input", "output"),
    *("seconds", "cost", "tokens", "input_tokens", "output_tokens", "tags", "variant", "top_up", "expected"),
)
_BASELINE_HEAD = re.compile(rb'"format":\s*\d+,\s*"baseline":')


def check_targets(targets: Sequence[Path], inputs: Sequence[Path], *, comparing: bool = False) -> None:
    """Refuse a file that cannot or must not be written, before any call is paid for."""
    endings = _COMPARISON_ENDINGS if comparing else _RUN_ENDINGS
    for target in targets:
        name, folder = shown(target), next(parent for parent in target.parents if parent.exists())
        if target.suffix.lower() not in endings:
            raise NoflukeError(f"cannot write {name}", f"end its name in one of: {', '.join(endings)}")
        if target.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
            raise NoflukeError(f"cannot write {name}", "choose a file in a folder that you may write to")
        if target.resolve() in [path.resolve() for path in inputs]:
            raise NoflukeError(f"{name} is an input, and would be overwritten", "choose another name")
        if target.suffix.lower() == ".json" and _is_baseline(target):
            fix = "choose another name; to save a new baseline, use `nofluke accept`"
            raise NoflukeError(f"{name} is a baseline, and would be overwritten", fix)


def _is_baseline(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return bool(_BASELINE_HEAD.search(file.read(200)))
    return False


def export(results: Sequence[Result], targets: Sequence[Path]) -> None:
    for target in targets:
        with atomic_write(target) as file:
            _write_runs(results, target.suffix.lower(), file)


def export_comparison(
    comparison: "SnapshotComparison", runs: Sequence[Result], targets: Sequence[Path]
) -> None:
    """Write a comparison to each target. `runs` are its two runs, whose traces only HTML needs."""
    for target in targets:
        with atomic_write(target) as file:
            file.write(_comparison_text(comparison, runs, target.suffix.lower()))


def _write_runs(results: Sequence[Result], ending: str, file: TextIO) -> None:
    summaries = [result.summary for result in results]
    if ending == ".json":
        json.dump(runs_document(summaries), file, indent=2, ensure_ascii=False)
        file.write("\n")
    elif ending == ".jsonl":
        file.writelines(json.dumps(document) + "\n" for document in _trial_documents(results))
    elif ending == ".csv":
        table = csv.writer(file)
        table.writerow(_COLUMNS)
        for document in _trial_documents(results):
            table.writerow(_cell(column, document[column]) for column in _COLUMNS)
    elif ending == ".xml":
        from nofluke.reports.junit import runs_xml

        file.write(runs_xml(summaries))
    elif ending == ".md":
        from nofluke.reports.markdown import fitted, runs_markdown

        file.write(fitted(runs_markdown(results)))
    else:
        from nofluke.reports.pages.report import runs_html

        file.write(runs_html(results))


def _comparison_text(comparison: "SnapshotComparison", runs: Sequence[Result], ending: str) -> str:
    from nofluke.reports import comparison_documents, junit, markdown

    if ending == ".json":
        document = {"format": FORMAT, **comparison_documents.comparison_document(comparison)}
        return json.dumps(document, indent=2) + "\n"
    if ending == ".xml":
        return junit.comparison_xml(comparison)
    if ending == ".md":
        return markdown.fitted(markdown.comparison_markdown(comparison))
    from nofluke.reports.pages.report import comparison_html

    return comparison_html(comparison, *runs)


def _trial_documents(results: Sequence[Result]) -> Iterator[dict[str, Any]]:
    for result in results:
        for trial in result.trials():
            if not result.case_of(trial).holdout:
                yield trial_document(result, trial)


def _cell(column: str, value: Any) -> str:
    """Leave an unknown value empty. An output of None is a real answer, and is written as null."""
    return "" if value is None and column != "output" else spreadsheet_cell(value)
