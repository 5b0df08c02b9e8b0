agent: {python: "bot.py:answer"}
cases:
  - input: Refund order 1234.
    expected: approve
    checks:
      - {equals: $expected, at: decision, weight: 2}
      - {number: {equals: 20, tolerance: 0.01}, at: amount}
      - {not_regex: '[0-9a-f]{8}-[0-9a-f]{4}', at: message, name: no-uuid}
      - called: {tool: lookup_order, args: {order: "1234"}, times: 1}
      - {python: "bot.py:is_polite", at: message}
      - {any_of: [{contains: refund}, {contains: money back}], at: message}
