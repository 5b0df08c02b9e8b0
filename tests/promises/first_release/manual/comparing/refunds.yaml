agent: {python: "examples/refunds/bot.py:answer"}
variants:
  current: {}
  hasty: {params: {slip_rate: 0.3}}
trials: 20
checks: [{equals: $expected, at: decision}]
cases:
  - {id: in-window, input: "Refund order 1234.", expected: approve}
  - {id: last-day, input: "Refund order 3300.", expected: approve}
  - {id: too-late, input: "Refund order 5678.", expected: deny}
  - {file: examples/refunds/edge.jsonl, holdout: true}
gate: {pass_rate: 0.8}
