"""The life of an incident: when it starts, escalates, is due a reminder and ends."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from nofluke.features.monitor.evidence import Problem, Severity

Event = Literal["started", "escalated", "reminder", "ended"]


@dataclass(frozen=True)
class Incident:
    """A period in which a suite has problems. A suite has one at a time, however many problems."""

    id: str
    since: float  # Unix time, like `last_alert`.
    last_alert: float
    severity: Severity  # The highest so far.
    kinds: list[str]  # The kinds of problem that the last round found.


def advance(
    incident: Incident | None, problems: Sequence[Problem], now: float, remind: float | None
) -> tuple[Event | None, Incident | None]:
    """Return the event to alert on, if any, and the open incident. `problems` has the most severe first."""
    if not problems:
        return "ended" if incident else None, None
    severity, kinds = problems[0].severity, [problem.kind for problem in problems]
    if incident is None:
        return "started", Incident(secrets.token_hex(5), now, now, severity, kinds)
    if (incident.severity, severity) == ("warning", "critical") or any(one.grew for one in problems):
        return "escalated", replace(incident, last_alert=now, severity="critical", kinds=kinds)
    # Rounds differ a little in length, and a reminder that is almost due should not wait for the next.
    if remind is not None and now - incident.last_alert >= remind * 0.98:
        return "reminder", replace(incident, last_alert=now, kinds=kinds)
    return None, replace(incident, kinds=kinds)
