"""Lets a new process take over a command from one that died or got stuck.

The new process runs the command again from the start, and finds the finished trials in the store. It is told
which trials are to blame, and which choices the last process made (such as the run's id).
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from nofluke.processes.activity import current_activity
from nofluke.processes.board import TrialKey
from nofluke.processes.watchdog import Death

T = TypeVar("T")
Charges = dict[int, str]  # The steps of a trial that must not run again, each with the reason to record.


@dataclass
class Blame:
    """Decides which trial is charged with each death of a process. Each death is charged to one trial.

    If several trials were running, all but the likeliest run again one at a time. One that kills its process
    again is charged. If none does, the likeliest is.
    """

    charged: dict[TrialKey, Charges] = field(default_factory=dict)
    to_try_alone: list[TrialKey] = field(default_factory=list)
    likeliest: tuple[TrialKey, Charges] | None = None

    def add(self, death: Death) -> None:
        first, *others = death.suspects
        charges = {**self.charged.get(first.key, {}), first.step: death.reason()}
        if others:
            self.likeliest, self.to_try_alone = (first.key, charges), [other.key for other in others]
            return
        self.charged[first.key] = charges
        if self.likeliest:
            self.to_try_alone.append(self.likeliest[0])
            self.likeliest = None

    def trials(self) -> list[TrialKey]:
        """Return the trials to run one at a time, before any other. Some may have finished since."""
        return [*self.charged, *self.to_try_alone, *(self.likeliest[:1] if self.likeliest else ())]

    def charges_of(self, key: TrialKey) -> Charges:
        if self.likeliest and self.likeliest[0] == key:
            return self.likeliest[1]
        return self.charged.get(key, {})


@dataclass
class Handover:
    """What the supervisor gives each new process."""

    blame: Blame = field(default_factory=Blame)
    choices: defaultdict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))  # In order.


class Retired(BaseException):
    """Ends a process that was asked to make way for a new one, once its running trials have finished."""


handover = Handover()
_report: Callable[[str, Any], None] | None = None  # None in a process that has no supervisor.


def take_over(given: Handover, report: Callable[[str, Any], None]) -> None:
    """Start from `given`, and `report` each new choice to the supervisor."""
    global _report
    handover.blame, handover.choices, _report = given.blame, given.choices, report


def recall(kind: str) -> Any:
    """Return the next choice of this kind that an earlier process made, or None."""
    earlier = handover.choices.get(kind)
    return earlier.pop(0) if earlier and current_activity.get() is None else None


def remember(kind: str, choice: T) -> T:
    """Keep a choice for any later process. Those of a run that an agent itself starts are not kept."""
    if _report and current_activity.get() is None:
        _report(kind, choice)
    return choice


def chosen(kind: str, choice: T) -> T:
    """Return what an earlier process chose at this point, or else keep and return `choice`."""
    earlier = recall(kind)
    return remember(kind, choice) if earlier is None else earlier
