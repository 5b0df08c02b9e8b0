"""The verdicts that a judge gave on an earlier trial, which are kept if it would be asked the same again."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nofluke.core.results import TrialRecord


class KeptVerdict(NamedTuple):
    judgement: dict[str, Any]  # The stored record that holds it.
    items: list[dict[str, Any]]  # Those of the record's items that answer the question.

    def had_inputs(self, now: dict[str, str]) -> bool:
        """Tell whether none of the judge's inputs has been edited, added or removed since this verdict."""
        then = self.judgement.get("inputs", {})
        outputs = {name for name, hashed in then.items() if hashed is None}
        return all(then.get(name) == now.get(name) for name in {*then, *now} - outputs)


@dataclass
class EarlierVerdicts:
    """Finds a stored verdict by the fingerprint of its question, which covers all that the judge saw."""

    _by_question: dict[str, KeptVerdict] = field(default_factory=dict)
    _by_rubric: dict[str, dict[str, Any]] = field(default_factory=dict)

    def add(self, trial: TrialRecord, unchanged: Iterable[int] = ()) -> None:
        """Offer a trial's verdicts. Where two trials have the same question, the first one added counts.

        Older releases stored no fingerprint of a question. Their verdicts count only for the checks at the
        positions in `unchanged`, whose judge, case and trace the caller knows to be the same.
        """
        vouched = set(unchanged)
        for position, grade in enumerate(trial.grades):
            for judgement in grade.judgements:
                if judgement["passed"] is None or not judgement["replies"]:
                    continue
                if "asked" not in judgement and position in vouched:
                    self._by_rubric.setdefault(judgement["rubric"], judgement)
                questions, items = judgement.get("asked", []), judgement["items"]
                for number, question in enumerate(questions):
                    # A pair is asked about in both orders, and each gives one item.
                    own = items if len(questions) == 1 else [items[number]]
                    self._by_question.setdefault(question, KeptVerdict(judgement, own))

    def find(self, question: str, rubric: str) -> KeptVerdict | None:
        if question in self._by_question:
            return self._by_question[question]
        judgement = self._by_rubric.get(rubric)
        return KeptVerdict(judgement, judgement["items"]) if judgement else None
