from nofluke.checks import CheckContext


def brevity(context: CheckContext) -> float:
    """Give the whole point for up to 60 words, and half of it for 120."""
    return min(1, 60 / max(1, len(context.output.split())))
