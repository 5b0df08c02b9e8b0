"""The `recorded` agent, which returns answers from a file."""

import hashlib
import json
import sqlite3
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from nofluke.core.cells import cell_data, marked, tags_in, unescaped, warn_of_alike
from nofluke.core.config import Name
from nofluke.core.data import quoted, text_of, to_data
from nofluke.core.errors import NoflukeError, Ungraded, placed
from nofluke.core.located import LocatedMap, like, place_of
from nofluke.core.parts import Workspace
from nofluke.core.protocols import Agent, FieldRole, TrialContext
from nofluke.core.trace import Trace, trace_from_data, trace_to_data
from nofluke.files.columns import Columns, read_columns
from nofluke.files.formats import is_table
from nofluke.files.text import shown
from nofluke.files.totals import without_totals
from nofluke.traces.calls import BadTranscript
from nofluke.traces.documents import api_failure, load_trace_file, read_document
from nofluke.traces.messages import read_messages
from nofluke.traces.metrics import METRICS, add_cost, read_metric
from nofluke.traces.reported import read_calls

_ANSWER_KEYS = ("output", "messages", "trace")
_COLUMNS = (*_ANSWER_KEYS, *METRICS, "tool_calls", "error", "model", "input", "expected", "tags")
_NO_ERROR = ("", "false", "no", "0", "0.0", "null", "none", "nan", "n/a")


@dataclass(kw_only=True)
class RecordedAgent(Agent):
    """Returns recorded answers. Each row of the file is one trial of its `case`."""

    key = main = "recorded"
    is_recorded = True
    field_roles: ClassVar = {"recorded": FieldRole.PATH}
    recorded: Any
    columns: dict[str, str | list[str] | None] = field(default_factory=dict)
    sheet: Name | None = None

    def prepare(self, workspace: Workspace) -> None:
        path = workspace.folder / str(self.recorded)
        key = ("recording", path, self.sheet, text_of(self.columns))
        self._rows = workspace.once(key, lambda: Recording(path, self.sheet, self.columns, workspace.warn))
        workspace.data_files.extend([path, *self._rows.trace_files])

    def recording(self) -> "Recording":
        return self._rows

    def identity(self) -> Any:
        return {"recorded": self._rows.hash.hexdigest()}

    async def answer(self, context: TrialContext) -> None:
        trace = self._rows.trace(str(context.case.id), context.trial.index)
        if trace is None:
            raise Ungraded(f"{shown(self._rows.path)} has no row for this case")
        context.trace = trace
        if outage := self._rows.outages.get((str(context.case.id), context.trial.index)):
            trace.error = trace.output = None
            raise Ungraded(outage)


@dataclass
class RecordedCase:
    written: LocatedMap  # The case, as its first row gives it.
    row_ids: list[int] = field(default_factory=list)
    disagrees_at: str | None = None  # The place of a later row with another `expected`.


def _has_no_answer(row: LocatedMap) -> bool:
    return not any(row.get(key) for key in (*_ANSWER_KEYS, "error"))


def _is_exported(row: Mapping[str, Any]) -> bool:
    """Tell whether `--out` wrote a row."""
    return "top_up" in row and "status" in row and "reason" in row


def _exported_trace(data: dict[str, Any]) -> tuple[Trace, str | None]:
    """Return the trace of a row that `--out` wrote, and the outage that left it without an answer."""
    try:
        trace = trace_from_data(data.get("trace") or {"output": data.get("output")})
    except TypeError:
        raise BadTranscript("this row's `trace` is not as nofluke exported it") from None
    reason = text_of(data["reason"])
    if data["status"] == "error":  # As an answer of null, a crash would pass any `not_` check.
        trace.error = trace.error or reason
    is_unanswered = data["status"] == "ungraded" and data.get("output") in (None, "null")
    return trace, reason if is_unanswered else None


def _as_it_ran(row: LocatedMap, from_table: bool) -> LocatedMap:
    """Undo what `--out` did to a trial, if the row is one of its own. Return any other row as it is."""
    if not _is_exported(row) or "expected" not in row:
        return row
    cells = dict(row)
    if cells["expected"] in (None, ""):  # The case had none, and every output would contain "".
        del cells["expected"]
    for key in ("case", "input", "expected", "output"):
        if from_table and isinstance(cells.get(key), str):
            cells[key] = unescaped(cells[key])
    return like(row, cells)  # type: ignore[no-any-return]


class Recording:
    """The rows of a file, validated at once and then kept on disk to save memory."""

    def __init__(self, path: Path, sheet: str | None, columns: Columns, warn: Callable[[str], None]) -> None:
        self.path = path
        self.cases: dict[str, RecordedCase] = {}
        self.outages: dict[tuple[str, int], str] = {}  # How the provider failed, by case and trial.
        self.trace_files: set[Path] = set()
        self.hash = hashlib.sha256()
        self._db = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._db.execute("CREATE TABLE row (trace TEXT)")
        rows = read_columns(path, "case", _COLUMNS, columns, sheet)
        for row in without_totals(path, rows, _has_no_answer, warn):
            try:
                self._add(_as_it_ran(row, is_table(path)))
            except BadTranscript as error:
                fix = "correct this row, or name the file's own columns with `columns`"
                raise NoflukeError(str(error), fix, place_of(row)) from None
        warn_of_alike(self.cases, warn)
        if not self.cases:
            raise NoflukeError(f"{shown(path)} has no rows", 'add one such as {"case": "a", "output": "..."}')

    def trace(self, case_id: str, index: int) -> Trace | None:
        row_ids = self.cases[case_id].row_ids if case_id in self.cases else []
        if index >= len(row_ids):
            return None
        (text,) = self._db.execute("SELECT trace FROM row WHERE rowid = ?", (row_ids[index],)).fetchone()
        return trace_from_data(json.loads(text))

    def _add(self, row: LocatedMap) -> None:
        if isinstance(row.get("case"), dict | list | None) or not (case_id := text_of(row["case"]).strip()):
            raise BadTranscript(f"this row does not name its `case`; it has {quoted(', '.join(row))}")
        trace, outage = self._trace_of(row)
        text = json.dumps(trace_to_data(trace))
        self.hash.update(json.dumps(case_id).encode() + text.encode())
        if case_id not in self.cases:
            asked = [message["content"] for message in trace.messages if message["role"] == "user"]
            written = {"input": asked[0]} if asked else {}
            written |= {key: row[key] for key in ("input", "expected", "tags") if key in row}
            if is_table(self.path) and "expected" in row:
                written["expected"] = marked(row["expected"])
            if is_table(self.path) and "tags" in row:
                written["tags"] = tags_in(row["tags"])
            self.cases[case_id] = RecordedCase(like(row, {**written, "id": case_id}))
        elif row.get("expected") not in (None, "", self.cases[case_id].written.get("expected")):
            self.cases[case_id].disagrees_at = place_of(row)
        row_id = self._db.execute("INSERT INTO row VALUES (?)", (text,)).lastrowid
        if outage is not None:
            self.outages[case_id, len(self.cases[case_id].row_ids)] = outage
        self.cases[case_id].row_ids.append(row_id or 0)

    def _trace_of(self, row: LocatedMap) -> tuple[Trace, str | None]:
        """Return the row's trace, and the provider's failure if that is what ended it."""
        data, outage = to_data(row), None
        filled = {key for key, value in data.items() if value not in (None, "")}
        error = data.get("error")
        failed = bool(error) and text_of(error).strip().lower() not in _NO_ERROR
        if {"messages", "trace"} <= filled:
            raise BadTranscript("this row has both `messages` and `trace`, but a trial can have only one")
        own_meta = {}
        if _is_exported(data) and "messages" not in filled and isinstance(data.get("trace") or {}, dict):
            trace, outage = _exported_trace(data)
            own_meta = trace.meta
        elif "messages" in filled:
            trace = read_messages(cell_data(data["messages"]))
        elif "trace" in filled:
            needs_output = not (failed or "output" in data)
            trace, outage = self._read_file(data["trace"], place_of(row), needs_output=needs_output)
        elif "output" in data or failed:
            trace = Trace(output=data.get("output"))
        else:
            keys = quoted(", ".join(key for key in row if key in filled))
            raise BadTranscript(f"this row has no `output`, `messages` or `trace`; it has {keys}")
        if "output" in filled:
            trace.output = data["output"]
        if "tool_calls" in filled and not isinstance(data.get("trace"), dict):  # That has them, in order.
            trace.tool_calls = read_calls(cell_data(data["tool_calls"]))
        for name in filled.intersection(METRICS):
            setattr(trace, name, read_metric(name, data[name]))
        if "model" in filled and isinstance(data["model"], str):
            trace.model = data["model"]
            add_cost(trace)
        trace.error = text_of(error) if failed else trace.error
        columns = {key: value for key, value in data.items() if key not in ("case", *_ANSWER_KEYS)}
        trace.meta = columns | own_meta
        return trace, outage

    def _read_file(self, name: Any, place: str | None, *, needs_output: bool) -> tuple[Trace, str | None]:
        if not isinstance(name, str):
            fix = "give a path, relative to this file; a list of calls goes under `tool_calls`"
            raise NoflukeError(f"`trace` should name a file, but is {quoted(name, 60)}", fix, place)
        path = self.path.parent / name.strip()
        self.trace_files.add(path)
        try:
            with placed(place):
                document = load_trace_file(path)
                trace = read_document(document)
        except BadTranscript as error:
            fix = "export the trace again in a known format, or give the row `output` and `tool_calls`"
            raise NoflukeError(f"cannot read the trace {shown(path)}: {error}", fix, place) from None
        if needs_output and trace.output is None and trace.error is None:
            fix = "switch on the instrumentation's capture of message content, or give the row an `output`"
            raise NoflukeError(f"the trace {shown(path)} does not record the agent's output", fix, place)
        failure = api_failure(document if isinstance(document, list) else [document])
        return trace, failure.message if failure else None
