"""The messages between the client and a trial process. Replies have their secrets blanked."""

import json
from typing import NamedTuple

from nofluke.core.call_log import Original
from nofluke.core.errors import NoflukeError
from nofluke.core.results import Status, StoredCalls, TrialRecord
from nofluke.core.score import CheckResult
from nofluke.core.secrets import redact, redacted_json
from nofluke.core.trace import Trace, trace_from_data, trace_to_data
from nofluke.processes.board import TrialKey
from nofluke.processes.recovery import Charges
from nofluke.processes.watchdog import Death

GRACE_SECONDS = 12.0  # For fixtures to tear down, once a trial process is told to leave.


class TrialRequest(NamedTuple):
    key: TrialKey
    reference_trace: Trace | str | None  # The first variant's trace, or the reason why it has none.
    charges: Charges
    original: Original | None = None  # With replay.

    def charged_with(self, death: Death) -> "TrialRequest":
        return self._replace(charges={**self.charges, death.suspects[0].step: death.reason()})


class Finished(NamedTuple):
    status: Status
    rest: str  # JSON, so that the client needs none of the agent's classes.
    warnings: list[str]
    calls: StoredCalls | None

    @classmethod
    def of(cls, trial: TrialRecord, warnings: list[str]) -> "Finished":
        rest = [trial.variation, trial.score, trial.reason, trial.grades, trace_to_data(trial.trace)]
        return cls(trial.status, redacted_json(rest), [redact(warning) for warning in warnings], trial.calls)

    def record(self, request: TrialRequest) -> TrialRecord:
        variation, score, reason, grades, trace = json.loads(self.rest)
        outcome = self.status, score, reason, [CheckResult(*grade) for grade in grades]
        _, position, index = request.key
        return TrialRecord(position, index, variation, *outcome, trace_from_data(trace), self.calls)


def refusal(error: NoflukeError) -> NoflukeError:
    """Return a copy of a worker's error that is safe to send: of no subclass, and without secrets."""
    return NoflukeError(redact(error.problem), error.fix and redact(error.fix), error.place)


class RateLimitRequest(NamedTuple):
    """A request for permission to make one model call under `requests_per_minute`."""

    limit: str
    seconds: float  # Between two requests.


Reply = Finished | NoflukeError | RuntimeError  # Either error stops the run. The last is a bug in nofluke.
