"""Schedules for `--every` and `--cron`. A time that passes during a round is skipped, not made up."""

from dataclasses import dataclass
from datetime import UTC, datetime

from cronsim import CronSim, CronSimError

from nofluke.core.errors import NoflukeError
from nofluke.core.monitoring import seconds_in


@dataclass
class Every:
    seconds: float

    def due(self, last: float | None, now: float) -> float:
        """Return `now` for the first round, and then the next whole number of intervals after the last."""
        return now if last is None else now + self.seconds - (now - last) % self.seconds


@dataclass
class Cron:
    expression: str

    def due(self, last: float | None, now: float) -> float:
        return next(CronSim(self.expression, datetime.fromtimestamp(max(now, last or 0), UTC))).timestamp()


def schedule_of(every: str | None, cron: str | None, *, once: bool) -> Every | Cron | None:
    if [every is not None, cron is not None, once].count(True) != 1:
        raise NoflukeError("say when to run", "give exactly one of --every 1h, --cron '0 * * * *' and --once")
    if every is not None:
        try:
            return Every(seconds_in(every))
        except ValueError as error:
            raise NoflukeError(f"--every {error}, but is {every!r}", "add a unit: s, m, h, d or w") from None
    if cron is None:
        return None
    try:
        next(CronSim(cron, datetime.now(UTC)))
    except (CronSimError, StopIteration) as error:
        fix = "write minute, hour, day of month, month and day of week, in quotes: '0 * * * *'"
        raise NoflukeError(f"--cron {cron!r}: {str(error).lower() or 'it is never due'}", fix) from None
    return Cron(cron)
