agent: {python: "examples/refunds/bot.py:answer"}
trials: auto
checks: [{equals: $expected, at: decision}]
cases:
  - {id: in-window, input: "Refund order 1234.", expected: approve}
  - {id: last-day, input: "Refund order 3300.", expected: approve}
  - {id: too-late, input: "Refund order 5678.", expected: deny}
  - {id: unknown, input: "Refund order 9999.", expected: not_found}
  - file: examples/refunds/edge.jsonl
gate: {baseline: refunds.baseline.json}
