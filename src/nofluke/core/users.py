"""What the runner and the reports know of a simulated user."""

from dataclasses import dataclass
from typing import Any, Protocol

from nofluke.core.case import Case, Message
from nofluke.core.data import UNSET, count, quoted, text_of
from nofluke.core.errors import Ungraded
from nofluke.core.protocols import Grader, TrialContext
from nofluke.core.score import Score


class User(Protocol):
    """A simulated user, bound to one case."""

    max_turns: int

    @property
    def records_calls(self) -> bool:
        """Whether its model calls are recorded for replay."""

    async def reply(self, said: list[Message], context: TrialContext, record: dict[str, Any]) -> str | None:
        """Return the user's next message, or None if it ends the conversation. Raise Ungraded if it failed.

        What it uses up is added to `record`, which becomes the trace's `user`.
        """

    def without_goal(self, case: Case) -> Case:
        """Return the case as the agent's side may see it."""


def script_of(case: Case) -> list[str]:
    """Return the messages that open a conversation, before a simulated user takes over."""
    return case.turns or ([] if case.input is UNSET else [text_of(case.input)])


@dataclass(kw_only=True)
class EndsInTime(Grader):
    """The check that each case with a simulated user gets: it fails if `max_turns` cut the conversation off.

    As a check, it fails the trial wherever a status is worked out again, as in a regrade or after a label.
    """

    key = main = "max_turns"

    async def evaluate(self, context: TrialContext) -> Score:
        record = context.trace.user
        if record is None:
            raise Ungraded("no simulated user took part in this trial")
        turns = count(record["turns"], "turn")
        if record["ended"] == "max_turns":
            reason = f"the user still had more to say after {turns}: {quoted(record['unsent'], 80)}"
            return Score(passed=False, value=0.0, reason=reason)
        return Score(passed=True, value=1.0, reason=f"the user ended the conversation after {turns}")
