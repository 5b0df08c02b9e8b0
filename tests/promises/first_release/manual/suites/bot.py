def answer(question):
    return "Refunds are possible for 30 days." if "refund" in question else "We open daily at 9:00."
