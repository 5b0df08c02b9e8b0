"""One output against another, put to the judge in both orders."""

from nofluke.checks.judge.judgement import Judgement
from nofluke.checks.judge.prompts import material_of
from nofluke.core.data import clip, digest, quoted
from nofluke.core.protocols import TrialContext
from nofluke.core.trace import Trace

_VALUES = {"won": 1.0, "tied": 0.5, "lost": 0.0}


async def judge_pair(judgement: Judgement, own: str, other: str, context: TrialContext) -> tuple[float, str]:
    """The value of `own`, and the reason."""
    outcome, why = "tied", "they are the same"
    if own.strip() != other.strip():
        places = "BA" if int(digest(["order", context.trial.seed]), 16) % 2 else "AB"
        first, second = [await _ask(judgement, own, other, place, context) for place in places]
        if first == second:
            said = judgement.record["items"][0]
            outcome, why = first, f"{said['item']}: {clip(said['reason'], 400) or 'no reason given'}"
        else:
            why = "the two orders gave different verdicts"
    judgement.record |= {"outcome": outcome, "other": other}
    return _VALUES[outcome], f"{outcome} against {quoted(other, 60)} ({why})"


async def _ask(judgement: Judgement, own: str, other: str, place: str, context: TrialContext) -> str:
    a, b = (own, other) if place == "A" else (other, own)
    await judgement.ask(material_of(context.case, Trace(), {"output A": a, "output B": b}))
    said = judgement.record["items"][-1]
    said["item"] = f"with this output as {place}"
    return {"tie": "tied", place: "won"}.get(said["winner"], "lost")
