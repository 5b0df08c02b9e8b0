"""Which prompt leads on the tuning cases."""

from collections.abc import Sequence

from nofluke.analysis.summary import Summary


def _standing(summary: Summary) -> tuple[bool, float, float]:
    """Higher is better. The lead may be luck: only the held-out cases can tell."""
    keeps_guards = all(gate_result.verdict != "failed" for gate_result in summary.gate_results)
    return keeps_guards, round(summary.rate.value if summary.rate else 0, 9), round(summary.score or 0, 9)


def leader(summaries: Sequence[Summary]) -> int:
    """The position of the best. A tie goes to the earlier, and so to the original."""
    return max(range(len(summaries)), key=lambda position: _standing(summaries[position]))
