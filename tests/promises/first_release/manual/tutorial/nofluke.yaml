name: router
agent: {python: "router.py:route"}
trials: auto
checks: [{equals: $expected}]
cases: [{file: tickets.csv}]
gate: {baseline: router.baseline.json}
