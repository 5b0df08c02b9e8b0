"""The `retrieved` check, which scores a ranked list of ids with the measures of trec_eval."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from nofluke.checks.base import OutputCheck, negated
from nofluke.checks.context import CheckContext, Missing
from nofluke.core.cells import cell_data, tags_in
from nofluke.core.config import NUMERIC, Share
from nofluke.core.data import count, quoted
from nofluke.core.errors import NoflukeError
from nofluke.core.hints import OrReference, default
from nofluke.core.parts import Workspace
from nofluke.core.paths import find
from nofluke.core.score import Score

__all__ = ["NotRetrieved", "Retrieved"]

_AS_LIST = 'write a list of ids, such as ["d1", "d2"]'


def _recall(gains: list[float], ideal: list[float], k: int | None) -> float:
    return sum(map(bool, gains)) / len(ideal)


def _precision(gains: list[float], ideal: list[float], k: int | None) -> float:
    return sum(map(bool, gains)) / (k or len(gains) or 1)


def _reciprocal_rank(gains: list[float], ideal: list[float], k: int | None) -> float:
    return next((1 / rank for rank, gain in enumerate(gains, 1) if gain), 0.0)


def _ndcg(gains: list[float], ideal: list[float], k: int | None) -> float:
    return min(1.0, _dcg(gains) / _dcg(ideal[:k]))


def _dcg(gains: Sequence[float]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))


# Each takes the gain at each of the first k ranks, the gains of all relevant ids from the highest, and k.
_MEASURES: dict[str, Callable[[list[float], list[float], int | None], float]] = {
    "recall": _recall,
    "precision": _precision,
    "mrr": _reciprocal_rank,
    "ndcg": _ndcg,
}


@dataclass
class Retrieved(OutputCheck):
    """Passes if a ranked list of ids scores at least `min` against the `relevant` ids, in its first `k`."""

    spreads = True
    relevant: Any
    _: KW_ONLY
    k: OrReference[Annotated[int, Field(ge=1), NUMERIC] | None] = default(None)
    by: OrReference[Literal["recall", "precision", "mrr", "ndcg"]] = default("recall")
    min: OrReference[Share | None] = default(None)

    def prepare(self, workspace: Workspace) -> None:
        super().prepare(workspace)
        self._gains: dict[str, float] = {}
        for item, gain in _graded_ids(self.relevant):
            if (key := self._key(item)) is None:
                raise NoflukeError(f"`relevant` has {quoted(item, 60)}, which is not an id", _AS_LIST)
            if gain:
                self._gains[key] = gain
        if not self._gains:
            fix = "name at least one, or leave the check out of this case"
            raise NoflukeError("`relevant` has no relevant id, so there is nothing to retrieve", fix)

    async def select_output(self, context: CheckContext) -> None:
        try:
            await super().select_output(context)
        except Missing:
            # `docs[*].id` matches nothing if no document was retrieved. That is a result, not a fault.
            listed = re.match(r"([^?]*?)\.*\[\*\]", self.at or "")
            if self.in_file or not listed or find(listed[1] or "$", context.output) != [[]]:
                raise
            context.label, context.output = self.at or "", []

    def grade(self, context: CheckContext) -> Score:
        ranked = self._ranked_ids(context)[: self.k]
        missing = dict(self._gains)
        gains = [missing.pop(key, 0.0) for key in ranked]  # A repeated id earns nothing the second time.
        ideal = sorted(self._gains.values(), reverse=True)
        value = _MEASURES[self.by](gains, ideal, self.k)
        measure = self.by if self.k is None else f"{self.by}@{self.k}"
        shown = int(value * 1000 + 1e-6) / 1000  # Rounded down, so that a miss never prints as `min`.
        fact = f"{measure} is {shown:g}"
        if self.min is None and self.forbids:  # One forbidden document is one too many.
            found = [key for key in self._gains if key not in missing]
            reason = f"{context.label} has {quoted(found) if found else 'none of these ids'}"
            return Score(passed=bool(found), value=value, reason=reason)
        threshold = 1 if self.min is None else self.min
        if value >= threshold - 1e-9:
            return Score(passed=True, value=value, reason=fact)
        reason = f"{fact}, under {threshold:g}; {context.label} has {quoted(ranked)}"
        if missing:
            reason += f", and lacks {quoted(list(missing))}"
        if _MEASURES[self.by](ideal[: self.k], ideal, self.k) < threshold - 1e-9:
            reason += (
                f"; with {count(len(ideal), 'relevant id')}, no ranking could reach that, so lower `min`"
            )
        return Score(passed=False, value=value, reason=reason)

    def _ranked_ids(self, context: CheckContext) -> list[str]:
        items = cell_data(context.output)
        if context.matches and not isinstance(items, list):  # A path such as docs[*].id that matched once.
            items = context.matches
        if not isinstance(items, list):
            raise Missing(f"{context.label} is not a list of ids: it is {quoted(items)}")
        ids = []
        for item in items:
            if (key := self._key(item)) is None:
                hint = "point `at` to the ids, as in 'docs[*].id'"
                raise Missing(f"{context.label} has {quoted(item, 60)}, which is not an id; {hint}")
            ids.append(key)
        return ids

    def _key(self, item: Any) -> str | None:
        """Return an id as text, so that 7, 7.0 and "7" are the same. Return None if it cannot be an id."""
        if isinstance(item, float) and item.is_integer():
            item = int(item)
        if isinstance(item, bool) or not isinstance(item, str | int | float):
            return None
        text = str(item).strip()
        return (text.casefold() if self.ignore_case else text) or None


def _graded_ids(relevant: Any) -> list[tuple[Any, float]]:
    """Return each id with its gain, from a list, a mapping of ids to gains, or a table's cell."""
    relevant = cell_data(relevant)
    if isinstance(relevant, dict):
        for item, gain in relevant.items():
            if not isinstance(gain, int | float) or not 0 <= gain < 1e9:
                fix = "give each id a number of 0 or more, or write a list of ids"
                raise NoflukeError(f"the gain of {quoted(item, 60)} is {quoted(gain, 60)}", fix)
        return list(relevant.items())
    if isinstance(relevant, str):
        text, relevant = relevant, tags_in(relevant)
        if len(relevant) > 1 and any(re.search(r"[\s\[\]]", item) for item in relevant):
            raise NoflukeError(f"`relevant` is {quoted(text)}, which may be one id or several", _AS_LIST)
    return [(item, 1.0) for item in (relevant if isinstance(relevant, list | tuple | set) else [relevant])]


NotRetrieved = negated(Retrieved)
