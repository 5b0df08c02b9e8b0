"""Reporting a round of the monitor: as a line of its log, as JSON, and as an alert."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from nofluke.analysis.formatting import percent, sentence
from nofluke.analysis.summary import Summary
from nofluke.core.data import clip, count
from nofluke.core.results import Tally
from nofluke.core.secrets import redact_data
from nofluke.features.monitor.evidence import Problem
from nofluke.features.monitor.incidents import Event, Incident
from nofluke.reports.documents import FORMAT, headline
from nofluke.reports.text import visible

_CASES_IN_TEXT = 5
_CASES_IN_FIELD = 100
_PROBLEMS_IN_TEXT = 5
_EVERYONE = re.compile(r"@(?=channel|here|everyone|all)", re.I)


@dataclass
class Round:
    suite: str
    ended: float  # Unix time.
    runs: list[Summary]  # Its run and any confirming run, unless they could not be run.
    problems: list[Problem]
    event: Event | None
    incident: Incident | None  # The one that is open, or that this round ended.

    @property
    def failed_to_run(self) -> bool:
        return any(problem.kind == "run" for problem in self.problems)

    @property
    def pass_rate(self) -> float | None:
        return self.runs[-1].rate.value if self.runs and self.runs[-1].rate else None

    @property
    def severity(self) -> str:
        return self.incident.severity if self.incident and self.problems else "ok"

    @property
    def reason(self) -> str:
        if self.problems:
            return " ".join(sentence(clip(one.reason, 500)) for one in self.problems[:_PROBLEMS_IN_TEXT])
        return f"The pass rate is {percent(self.pass_rate or 0)}."

    @property
    def failing(self) -> list[Tally]:
        """Return the cases with a failure: those that clearly regressed first, then by lowest pass rate."""
        if not self.runs or not self.problems:
            return []
        regressed = {case for problem in self.problems for case in problem.cases}
        short = [t for t in self.runs[-1].visible if t.outcomes.passed < t.outcomes.total]
        return sorted(short, key=lambda t: (t.case.id not in regressed, t.outcomes.passed / t.outcomes.total))


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def round_line(finished: Round) -> str:
    runs = f" ({' and '.join(summary.run.id for summary in finished.runs)})" if finished.runs else ""
    return f"{timestamp(finished.ended)} {finished.suite}{runs}: {_state(finished)}. {finished.reason}"


def round_document(finished: Round) -> dict[str, Any]:
    """Return the round as JSON, for `--json` and `monitor.post`."""
    return _redacted({**_fields(finished), "runs": [headline(summary) for summary in finished.runs]})


def alert_document(finished: Round, alert_id: str) -> dict[str, Any]:
    """Return the alert as JSON. Its `text` is ready for a chat webhook such as Slack's."""
    lines = [f"{finished.suite}: {_state(finished)}. {finished.reason}"]
    if failing := finished.failing:
        listed = [f"{clip(t.case.id, 60)} {t.outcomes.passed}/{t.outcomes.total}" for t in failing]
        more = f" and {len(listed) - _CASES_IN_TEXT:,} more" if len(listed) > _CASES_IN_TEXT else ""
        lines.append(f"Failing: {', '.join(listed[:_CASES_IN_TEXT])}{more}.")
        cause = max(failing[0].causes.values(), key=lambda cause: cause.trials)
        lines.append(f"In {clip(failing[0].case.id, 60)}: {clip(cause.reason, 300)}")
    # An alert that had to be retried arrives late, so it says when it was raised.
    lines.append(
        timestamp(finished.ended) + (f", nofluke show {finished.runs[-1].run.id}" if finished.runs else "")
    )
    text = "\n".join(_for_chat(clip(line, 3000)) for line in lines)
    no_markup = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    return _redacted({"text": text, **no_markup, "id": alert_id, **_fields(finished)})


def _fields(finished: Round) -> dict[str, Any]:
    incident = finished.incident
    return {
        "format": FORMAT,
        "suite": finished.suite,
        "time": timestamp(finished.ended),
        "event": finished.event,
        "severity": finished.severity,
        "incident": incident and {"id": incident.id, "since": timestamp(incident.since)},
        "problems": list(dict.fromkeys(problem.kind for problem in finished.problems)),
        "reason": finished.reason,
        "run": finished.runs[-1].run.id if finished.runs else None,
        "pass_rate": finished.pass_rate,
        "failing_cases": [tally.case.id for tally in finished.failing[:_CASES_IN_FIELD]],
    }


def _redacted(document: dict[str, Any]) -> dict[str, Any]:
    return {key: redact_data(value) for key, value in document.items()}


def _state(finished: Round) -> str:
    if finished.incident is None:
        return "ok"
    severity, age = finished.severity.upper(), _duration_text(finished.ended - finished.incident.since)
    states = {"started": severity, "escalated": f"WORSE, now {severity}", "ended": f"RECOVERED after {age}"}
    return states.get(finished.event or "", f"still {severity} after {age}")


def _duration_text(seconds: float) -> str:
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * size:
            return count(round(seconds / size), unit)
    return count(round(seconds), "second")


def _for_chat(line: str) -> str:
    """Escape a line, so that a chat service reads no mention or link in it, such as <...> or @everyone."""
    escaped = visible(line).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _EVERYONE.sub("@\u200b", escaped)
