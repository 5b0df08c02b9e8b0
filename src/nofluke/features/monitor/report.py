"""A round of the monitor: as a line of its log, as JSON, and as an alert."""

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
_PROBLEMS = 5
_EVERYONE = re.compile(r"@(?=channel|here|everyone|all)", re.I)


@dataclass
class Round:
    suite: str
    ended: float  # Seconds since 1970.
    runs: list[Summary]  # Its run, and the one that confirmed it. None of either that failed to run.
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
            return " ".join(sentence(clip(problem.reason, 500)) for problem in self.problems[:_PROBLEMS])
        return f"The pass rate is {percent(self.pass_rate or 0)}."

    @property
    def failing(self) -> list[Tally]:
        """Those that are shown to have regressed come first, then the lowest rates."""
        if not self.runs or not self.problems:
            return []
        regressed = {case for problem in self.problems for case in problem.cases}
        short = [t for t in self.runs[-1].visible if t.outcomes.passed < t.outcomes.total]
        return sorted(short, key=lambda t: (t.case.id not in regressed, t.outcomes.passed / t.outcomes.total))


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def round_line(done: Round) -> str:
    runs = f" ({' and '.join(summary.run.id for summary in done.runs)})" if done.runs else ""
    return f"{timestamp(done.ended)} {done.suite}{runs}: {_state(done)}. {done.reason}"


def round_document(done: Round) -> dict[str, Any]:
    """For a dashboard. `runs` holds the figures."""
    return _redacted({**_fields(done), "runs": [headline(summary) for summary in done.runs]})


def alert_document(done: Round, alert_id: str) -> dict[str, Any]:
    lines = [f"{done.suite}: {_state(done)}. {done.reason}"]
    if failing := done.failing:
        listed = [f"{clip(t.case.id, 60)} {t.outcomes.passed}/{t.outcomes.total}" for t in failing]
        more = f" and {len(listed) - _CASES_IN_TEXT:,} more" if len(listed) > _CASES_IN_TEXT else ""
        lines.append(f"Failing: {', '.join(listed[:_CASES_IN_TEXT])}{more}.")
        cause = max(failing[0].causes.values(), key=lambda cause: cause.trials)
        lines.append(f"In {clip(failing[0].case.id, 60)}: {clip(cause.reason, 300)}")
    # An alert that had to be retried arrives late, so it says when it was raised.
    lines.append(timestamp(done.ended) + (f", nofluke show {done.runs[-1].run.id}" if done.runs else ""))
    text = "\n".join(_for_chat(clip(line, 3000)) for line in lines)
    inert = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    return _redacted({"text": text, **inert, "id": alert_id, **_fields(done)})


def _fields(done: Round) -> dict[str, Any]:
    incident = done.incident
    return {
        "format": FORMAT,
        "suite": done.suite,
        "time": timestamp(done.ended),
        "event": done.event,
        "severity": done.severity,
        "incident": incident and {"id": incident.id, "since": timestamp(incident.since)},
        "problems": list(dict.fromkeys(problem.kind for problem in done.problems)),
        "reason": done.reason,
        "run": done.runs[-1].run.id if done.runs else None,
        "pass_rate": done.pass_rate,
        "failing_cases": [tally.case.id for tally in done.failing[:_CASES_IN_FIELD]],
    }


def _redacted(document: dict[str, Any]) -> dict[str, Any]:
    return {key: redact_data(value) for key, value in document.items()}


def _state(done: Round) -> str:
    if done.incident is None:
        return "ok"
    if done.event == "ended":
        return f"RECOVERED after {_span(done.ended - done.incident.since)}"
    if done.event in ("started", "escalated"):
        return f"{'WORSE, now ' * (done.event == 'escalated')}{done.severity.upper()}"
    return f"still {done.severity.upper()} after {_span(done.ended - done.incident.since)}"


def _span(seconds: float) -> str:
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * size:
            return count(round(seconds / size), unit)
    return count(round(seconds), "second")


def _for_chat(line: str) -> str:
    """Slack reads <...> as a mention or a link. Mattermost and Discord act on a bare @everyone too."""
    escaped = visible(line).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _EVERYONE.sub("@\u200b", escaped)
