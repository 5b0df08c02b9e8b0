"""A simulated agent. Case 0 passes every other trial, and BOT makes it worse."""

import os

import nofluke


async def answer(number):
    trial, state = nofluke.current().index, os.environ.get("BOT")
    if number == 0:
        right = state != "dead" and trial % 2 == 0
    else:
        right = not (state == "slipping" and number <= 3 and trial == 0)
    return nofluke.Trace("right" if right else "wrong", cost=1)
