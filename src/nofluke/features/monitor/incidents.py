"""When an incident starts, grows, is recalled and ends."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from nofluke.features.monitor.evidence import Problem, Severity

Event = Literal["started", "escalated", "reminder", "ended"]


@dataclass(frozen=True)
class Incident:
    """A suite has one at a time, whatever the number of its problems."""

    id: str
    since: float  # Seconds since 1970.
    told: float  # When its last alert was raised.
    severity: Severity  # The gravest so far.
    kinds: list[str]  # Of its problems in the last round.


def advance(
    incident: Incident | None, problems: Sequence[Problem], now: float, remind: float | None, new_id: str
) -> tuple[Event | None, Incident | None]:
    """What to tell, and the incident that is then open. `problems` has the gravest first."""
    if not problems:
        return "ended" if incident else None, None
    severity, kinds = problems[0].severity, [problem.kind for problem in problems]
    if incident is None:
        return "started", Incident(new_id, now, now, severity, kinds)
    if (incident.severity, severity) == ("warning", "critical") or any(one.grew for one in problems):
        return "escalated", replace(incident, told=now, severity="critical", kinds=kinds)
    # Rounds differ a little in length, and a reminder that is all but due should not wait for the next.
    if remind is not None and now - incident.told >= remind * 0.98:
        return "reminder", replace(incident, told=now, kinds=kinds)
    return None, replace(incident, kinds=kinds)
