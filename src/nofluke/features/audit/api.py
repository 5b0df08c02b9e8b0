"""The public function `audit`, and its result."""

import logging
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from nofluke.core.results import Verdict
from nofluke.features.audit import workflow
from nofluke.features.audit.report import audit_document
from nofluke.loading.suites import Source
from nofluke.workflows.api_results import FilePath, Run, located
from nofluke.workflows.options import options_from


class Audit:
    """What a suite's checks let through."""

    def __init__(self, document: dict[str, Any]) -> None:
        self._document = document
        self.verdict: Verdict = document["verdict"]
        self.reason: str = document["reason"]
        self.floors: dict[str, float | None] = dict(document["floors"])
        self.fooled: dict[str, list[str]] = {
            case["id"]: list(case["fooled_by"]) for case in document["cases"] if case["fooled_by"]
        }

    def to_dict(self) -> dict[str, Any]:
        """Return what `nofluke audit --json` prints."""
        return deepcopy(self._document)

    def __bool__(self) -> bool:
        """True only if every case fails some wrong answer."""
        return self.verdict == "passed"

    def __repr__(self) -> str:
        return f"<Audit {self.verdict}: {self.reason}>"


def audit(
    suite: Source,
    run: Run | str | None = None,
    *,
    case: str | Sequence[str] = (),
    tag: str | Sequence[str] = (),
    variant: str | None = None,
    baseline: Run | FilePath | None = None,
    judge: bool = False,
    max_cost: float | None = None,
    concurrency: int | None = None,
    store: FilePath | None = None,
) -> Audit:
    """Grade answers that should be wrong with a suite's checks. The agent is not called.

    The keywords are the flags of `nofluke audit`.
    """
    where = None if run is None else located(run, store)
    options = options_from(
        case=case,
        tag=tag,
        variant=variant,
        baseline=None if baseline is None else located(baseline, store).name,
        max_cost=max_cost,
        concurrency=concurrency,
        store=where.store if where else store,
    )
    announce = logging.getLogger("nofluke").info
    found = workflow.audit(suite, where.name if where else None, options, judge=judge, announce=announce)
    return Audit(audit_document(found))
