agent: {python: "bot.py:echo"}
trials: 20
checks: [{equals: right}]
cases: [{id: a, input: a}, {id: b, input: b}]
gate: {pass_rate: 0.8}
variants: {careful: {}, hasty: {params: {slips: 9}}}
