"""What passes between the client and a trial process. Whatever comes back has been redacted."""

import json
from typing import NamedTuple

from nofluke.core.errors import NoflukeError
from nofluke.core.results import Status, TrialRecord
from nofluke.core.score import CheckResult
from nofluke.core.secrets import redact, redacted_json
from nofluke.core.trace import Trace, trace_from_data, trace_to_data
from nofluke.processes.board import TrialKey
from nofluke.processes.recovery import Charges
from nofluke.processes.watchdog import Death

GRACE_SECONDS = 12.0  # For fixtures to tear down, once a trial process is told to leave.


class Order(NamedTuple):
    key: TrialKey
    rival: Trace | str | None  # The first variant's answer, or why it has none that can be told.
    charges: Charges

    def charged_with(self, death: Death) -> "Order":
        return self._replace(charges={**self.charges, death.suspects[0].step: death.reason()})


class Finished(NamedTuple):
    status: Status
    rest: str  # JSON, so that the client needs none of the agent's classes.
    warnings: list[str]

    @classmethod
    def of(cls, trial: TrialRecord, warnings: list[str]) -> "Finished":
        rest = [trial.variation, trial.score, trial.reason, trial.grades, trace_to_data(trial.trace)]
        return cls(trial.status, redacted_json(rest), [redact(warning) for warning in warnings])

    def record(self, order: Order) -> TrialRecord:
        variation, score, reason, grades, trace = json.loads(self.rest)
        outcome = self.status, score, reason, [CheckResult(*grade) for grade in grades]
        return TrialRecord(order.key[1], order.key[2], variation, *outcome, trace_from_data(trace))


class Refused(NamedTuple):
    """The run cannot go on."""

    problem: str
    fix: str | None
    place: str | None = None

    @classmethod
    def of(cls, error: NoflukeError) -> "Refused":
        return cls(redact(error.problem), error.fix and redact(error.fix), error.place)


class Fault(NamedTuple):
    """A bug of ours."""

    traceback: str


class Pace(NamedTuple):
    """Asks for the turn of one request."""

    limit: str
    seconds: float  # Between two requests.


Reply = Finished | Refused | Fault
