"""A simulated support agent."""


def answer(complaint: str) -> str:
    return "I am sorry about that. We will put it right today."
