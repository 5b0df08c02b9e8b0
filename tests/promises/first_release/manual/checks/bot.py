import nofluke


@nofluke.tool
def lookup_order(order):
    return {"total": 19.99}


def answer(question):
    total = lookup_order("1234")["total"]
    return {"decision": "approve", "amount": total, "message": "Thank you. Your refund is on its way."}


def is_polite(context):
    return "thank" in context.output.lower()
