agent: {python: "examples/refunds/bot.py:answer", params: {slip_rate: 0.04}}
trials: 20
checks:
  - {equals: $expected, at: decision}
  - called_before: {first: lookup_order, then: send_email}
cases:
  - {id: in-window, input: "Can I get a refund on order 1234?", expected: approve}
  - {id: too-late, input: "I would like to return order 5678.", expected: deny}
  - {id: unknown, input: "Refund order 9999 now.", expected: not_found}
gate: {pass_rate: 0.9}
