import nofluke


@nofluke.tool
def lookup_order(order):
    return "sent"


async def answer(order, greeting):
    return f"{greeting}! Order {order} is {lookup_order(order)}."
