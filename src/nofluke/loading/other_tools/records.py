"""What a reader of another tool's results returns, and the helpers that build it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import BaseModel, ValidationError

from nofluke.core.data import clip, digest, to_data
from nofluke.core.errors import NoflukeError, placed
from nofluke.core.fingerprints import combined_fingerprint, imported_fingerprint
from nofluke.core.outcome import TrialResult
from nofluke.core.results import CaseRecord
from nofluke.core.trace import Trace
from nofluke.files.json import read_json
from nofluke.files.text import shown
from nofluke.traces.calls import BadTranscript

EXPORT_AGAIN = "use the file as the tool wrote it, or run the tool again"
REASON_CHARS = 2000


class ToolTrial(NamedTuple):
    case: CaseRecord  # Its `trials` are counted later.
    key: object  # Tells it from the case's other trials.
    result: TrialResult
    trace: Trace


@dataclass(kw_only=True)
class ToolRun:
    suite: str
    trials: Iterable[ToolTrial]  # Read once, so that a large file's traces are never all in memory.
    planned: dict[str, int] = field(default_factory=dict)  # The trials that each case should have, by id.
    is_even: bool = False  # Whether each case should have as many trials as any other.
    unfinished: str | None = (
        None  # Why the results are not whole, apart from planned trials that are missing.
    )
    warnings: list[str] = field(default_factory=list)


class Record(BaseModel):
    """The fields that we read of a tool's JSON. Free text is typed `Any`, as it may not be valid Unicode."""

    @classmethod
    def of(cls, data: Any, place: str | None = None) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"])) or "the top level"
            raise NoflukeError(f"cannot read {where}: {first['msg'].lower()}", EXPORT_AGAIN, place) from None

    @classmethod
    def from_file(cls, path: Path, fix: str = EXPORT_AGAIN) -> Self:
        with placed(shown(path)), _with_fix(fix):
            document = read_json(path)
        return cls.of(document, shown(path))


@contextmanager
def _with_fix(fix: str) -> Iterator[None]:
    """Replace the usual advice, which is for files that people write."""
    try:
        yield
    except NoflukeError as error:
        error.fix = fix
        raise


class Check(NamedTuple):
    name: str
    definition: Any  # If this changes, the check's results are no longer compared.
    weight: float = 1.0


def case_record(
    tool: str, case_id: str, content: Any, checks: Sequence[Check], *, input: Any = None, expected: Any = None
) -> CaseRecord:
    """Return a case that is the same in two runs if its `content` is. `input` is what reports show."""
    fingerprints = [digest([tool, data_of(check.definition)]) for check in checks]
    return CaseRecord(
        id=case_id,
        trials=0,
        variations=[case_id if input is None else data_of(input)],
        expected=data_of(expected),
        checks=[check.name for check in checks],
        check_fingerprints=fingerprints,
        weights=[check.weight for check in checks],
        fingerprints={
            "input": imported_fingerprint(tool, data_of(content)),
            "checks": combined_fingerprint(fingerprints),
        },
    )


def data_of(value: Any) -> Any:
    return to_data(value, lenient=True)


def crashed(trace: Trace, reason: str) -> TrialResult:
    """Return the result of a trial in which the agent gave no answer, and note the error in its trace."""
    trace.error = clip(reason, REASON_CHARS)
    return TrialResult("error", 0.0, trace.error, [])


def ungraded(reason: str) -> TrialResult:
    return TrialResult("ungraded", None, clip(reason, REASON_CHARS), [])


def trace_or_empty(read: Callable[[], Trace], warnings: list[str]) -> Trace:
    """Return a trial's trace. The tool's verdict does not rest on it, so an unreadable one is left out."""
    try:
        return read()
    except (BadTranscript, NoflukeError) as error:
        if not warnings:
            why = f"{error.place}: {error.problem}" if isinstance(error, NoflukeError) else error
            warnings.append(f"some traces could not be read, but their results count ({why})")
        return Trace()


def cached_replies(where: str, fix: str) -> NoflukeError:
    return NoflukeError(f"{where} came from a cache, and a cached reply is not a new trial", fix)
