"""The public function `calibrate`, and its result."""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from nofluke.core.config import validated
from nofluke.core.results import Verdict
from nofluke.features.calibrate import workflow
from nofluke.features.calibrate.analysis import Standard
from nofluke.features.calibrate.report import calibration_document
from nofluke.files.columns import parse_columns
from nofluke.loading.suites import Source
from nofluke.workflows.api_results import FilePath, Run, located


class Calibration:
    """How well a judge agrees with the labels. With several judge checks, the figures are the worst one's."""

    def __init__(self, document: dict[str, Any]) -> None:
        self._document = document
        self.verdict: Verdict = document["verdict"]
        self.reason: str = document["reason"]
        self.agreement: float | None = document["agreement"]["value"]
        self.kappa: float | None = document["kappa"]
        self.false_pass_rate: float | None = document["false_pass_rate"]
        self.false_fail_rate: float | None = document["false_fail_rate"]

    def to_dict(self) -> dict[str, Any]:
        """Return what `nofluke calibrate --json` prints."""
        return deepcopy(self._document)

    def __bool__(self) -> bool:
        """True only if the judge passed."""
        return self.verdict == "passed"

    def __repr__(self) -> str:
        return f"<Calibration {self.verdict}: {self.reason}>"


def calibrate(
    labels: Run | FilePath = "latest",
    *,
    suite: Source | None = None,
    check: str | None = None,
    columns: Mapping[str, str | None] | None = None,
    min_agreement: float = 0.8,
    max_false_pass: float = 0.2,
    confidence: float | None = None,
    out: FilePath | None = None,
    store: FilePath | None = None,
) -> Calibration:
    """Measure a judge against people's labels: those in a file, or those of a Run or a run's id or name.

    The keywords are the flags of `nofluke calibrate`.
    """
    thresholds = {"min_agreement": min_agreement, "max_false_pass": max_false_pass, "confidence": confidence}
    where = located(labels, store)
    found = workflow.calibrate(
        where.name,
        suite,
        check,
        validated(Standard, thresholds),
        where.store,
        parse_columns(columns),
        None if out is None else Path(out),
    )
    return Calibration(calibration_document(found))
