agent: {python: "bot.py:ask", capture: true}
trials: 3
checks: [{contains: sent}]
cases: [{id: plain, input: "Is it on its way?"}]
