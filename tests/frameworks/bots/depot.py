"""The tool that each framework's agent is given."""


def lookup_order(order: str) -> str:
    """Find out where an order is.

    Args:
        order: The order's number.
    """
    if order == "Z0":
        raise LookupError(f"unknown order {order}")
    return f"{order} left the depot"
