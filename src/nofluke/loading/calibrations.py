"""Reading a calibration record."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from nofluke.core.config import Amount, Config, Count, Share, field_names, validated
from nofluke.core.data import quoted, to_data
from nofluke.core.errors import NoflukeError, placed
from nofluke.core.parts import Workspace
from nofluke.files.json import read_json
from nofluke.files.text import shown

FORMAT = 1
_MAKE_AGAIN = "make one with `nofluke calibrate --out FILE`"


@dataclass(kw_only=True)
class _CalibratedCheck(Config):
    """What a run needs of the calibration of one check."""

    check: str | None
    judge: str | None
    rubrics: list[str]
    verdict: Literal["passed", "failed", "undecided"]
    reason: str
    labels: Count
    models: list[str] = field(default_factory=list)
    false_pass_rate: Share | None = None
    false_fail_rate: Share | None = None
    effective_labels: dict[str, Amount] = field(default_factory=dict)


def calibration_of(written: Any, workspace: Workspace) -> dict[str, Any] | None:
    """Read the judge's calibration record. The file need not exist yet, since it is made from a run."""
    if written is None:
        return None
    if not isinstance(written, str | os.PathLike) or not os.fspath(written).lower().endswith(".json"):
        raise NoflukeError(f"`calibration` is {quoted(written, 60)}, not a .json record", _MAKE_AGAIN)
    path = workspace.folder / written
    workspace.data_files.append(path)
    checks = [_checked(entry, path) for entry in read_entries(path)] if os.path.exists(path) else None
    return {"file": shown(path), "checks": checks}


def read_entries(path: Path) -> list[dict[str, Any]]:
    """Return the entries of a calibration record, one for each check."""
    with placed(shown(path)):
        document = read_json(path)
        entries = document.get("checks") if isinstance(document, dict) else None
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise NoflukeError("this is not a calibration record", _MAKE_AGAIN)
        if document.get("format") != FORMAT:
            raise NoflukeError(f"this record has format {document.get('format')!r}", "upgrade nofluke")
        return to_data(entries)  # type: ignore[no-any-return]


def _checked(entry: dict[str, Any], path: Path) -> dict[str, Any]:
    known = {key: entry[key] for key in field_names(_CalibratedCheck) if key in entry}
    try:
        return asdict(validated(_CalibratedCheck, known))
    except NoflukeError as error:
        raise NoflukeError(f"this record is damaged: {error.problem}", _MAKE_AGAIN, shown(path)) from None
