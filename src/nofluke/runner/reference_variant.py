"""Finds the first variant's answers, which the other variants' pairwise checks compare with."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from nofluke.core.errors import Ungraded
from nofluke.core.results import RunRecord
from nofluke.core.trace import Trace
from nofluke.store.store import Store
from nofluke.store.trials import one_trial


@dataclass
class ReferenceVariant:
    store: Store
    run: RunRecord
    is_coming: Callable[[int, int], bool] = lambda position, index: False  # Started, and not yet stored.

    def __post_init__(self) -> None:
        self._positions = {case.id: position for position, case in enumerate(self.store.cases(self.run))}

    async def __call__(self, case_id: str, index: int) -> Trace | None:
        """Wait for the first variant's trial, and return its trace. Return None if that trial failed.

        A failed answer needs no pairwise result, since the pass rates already count it.
        """
        if (position := self._positions.get(case_id)) is None:
            return None
        while self.is_coming(position, index):
            await asyncio.sleep(0.02)
        trial = one_trial(self.store, self.run, position, index)
        if trial is not None and trial.status == "ungraded" and not trial.grades:
            raise Ungraded(f"variant {self.run.variant} gave no answer to compare with")
        return trial.trace if trial and trial.status in ("passed", "ungraded") else None
