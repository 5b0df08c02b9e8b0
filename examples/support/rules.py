def confirmed_first(context):
    """An order is cancelled only in a turn that the customer opens with a yes."""
    for number, turn in enumerate(context.trace.by_turn(), 1):
        said = turn.messages[0]["content"]
        if any(call.name == "cancel_order" for call in turn.tool_calls):
            assert said.lower().startswith("yes"), f"it cancelled in turn {number}, after {said!r}"
    return True
