def brevity(context):
    """The whole point up to 60 words, and half of it at 120."""
    return min(1, 60 / max(1, len(context.output.split())))
