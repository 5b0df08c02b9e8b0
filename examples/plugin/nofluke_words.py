"""A check and a simulated kind of agent, as another package would add them."""

from dataclasses import dataclass

from nofluke import Score
from nofluke.checks import CheckContext, OutputCheck


@dataclass
class MaxWords(OutputCheck):
    """Passes if the output has at most this many words."""

    limit: int

    def grade(self, context: CheckContext) -> Score:
        words = len(context.output.split())
        return Score(passed=words <= self.limit, reason=f"{words} words, and {self.limit} are allowed")


@dataclass
class Parrot:
    """Answers by repeating the question."""

    times: int = 1

    async def answer(self, question: str) -> str:
        return " ".join([question] * self.times)
