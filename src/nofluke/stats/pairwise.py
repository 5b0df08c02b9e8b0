"""Did one side lose more pairwise judgements than luck explains?"""

from collections.abc import Sequence

WinLossCount = tuple[int, int]  # Wins and losses against one and the same rival output.


def losing_p(win_loss_counts: Sequence[WinLossCount]) -> float:
    """The chance of so many losses, if both sides' outputs come from the same agent.

    Trials that meet one rival output share its luck. Its rank among them is uniform, and so is
    the number that lose to it. With one trial a rival, this is the sign test.
    """
    import numpy as np

    chances = np.ones(1)
    for wins, losses in win_loss_counts:
        if wins + losses:
            chances = np.convolve(chances, np.full(wins + losses + 1, 1 / (wins + losses + 1)))
    return min(1.0, max(float(chances[sum(losses for _, losses in win_loss_counts) :].sum()), 1e-150))
