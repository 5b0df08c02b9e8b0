"""The table of each check's pass rate and mean value, with their changes."""

from collections.abc import Container, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from rich.text import Text

from nofluke.analysis.check_rates import CheckRate
from nofluke.analysis.formatting import mean_text, percent, points
from nofluke.core.gate import CheckThreshold
from nofluke.reports.text import coloured, cut, labelled, more_line, plain

if TYPE_CHECKING:
    from nofluke.analysis.check_changes import CheckChange

_ROWS = 6
_NAME_WIDTH = 30


class CheckRow(NamedTuple):
    """One check's values as text. A value that does not apply is empty."""

    name: str
    pass_rate: str
    rate_change: str
    mean: str
    mean_change: str
    regressed: bool


def check_rows(
    rates: Mapping[str, CheckRate],
    changes: "Mapping[str, CheckChange]",
    new: Container[str],
    thresholds: Mapping[str, CheckThreshold],
) -> list[CheckRow]:
    """Return a row for each check, worst first. `new` names the checks that are new or edited."""
    rows = []
    for name, rate in sorted(rates.items(), key=lambda item: (item[1].pass_rate is None, item[1].pass_rate)):
        threshold, change = thresholds.get(name), changes.get(name)
        pass_rate, mean, rate_change, mean_change = "not made", "", "new" if name in new else "", ""
        if rate.pass_rate is not None and rate.mean is not None:
            pass_rate = percent(rate.pass_rate, [threshold.pass_rate or 1] if threshold else [])
            mean = mean_text(rate.mean, threshold.mean if threshold else None)
        if change:  # Adding 0.0 turns -0.0 into 0.0.
            rate_change = points(round(change.pass_rate, 3) + 0.0, signed=True)
            mean_change = f"{round(change.mean, 2) + 0.0:+.2f}"
        regressed = change is not None and change.regressed
        rows.append(CheckRow(name, pass_rate, rate_change, mean, mean_change, regressed))
    return sorted(rows, key=lambda row: not row.regressed)


def with_change(value: str, change: str) -> str:
    return f"{value} ({change})" if change else value


def check_lines(rows: list[CheckRow], verbose: bool) -> Iterator[Text]:
    """Lay the table out for the terminal."""
    shown = rows if verbose else rows[:_ROWS]
    rates = [with_change(row.pass_rate, row.rate_change) for row in shown]
    name_width = min(_NAME_WIDTH, max((len(row.name) for row in shown), default=0))
    rate_width = max(map(len, rates), default=0)
    for position, (row, rate) in enumerate(zip(shown, rates, strict=True)):
        mean = with_change(f"mean {row.mean}" if row.mean else "", row.mean_change)
        text = plain(f"{row.name:<{name_width}}  {rate:<{rate_width}}  {mean}".rstrip())
        line = cut("").append_text(labelled("" if position else "Checks", text))
        yield line.append("  ").append_text(coloured("regressed")) if row.regressed else line
    if len(rows) > len(shown):
        yield labelled("", more_line(len(rows) - len(shown)))
