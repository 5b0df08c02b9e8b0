name: refunds
agent:
  python: "bot.py:answer"
  params: {slip_rate: 0.04, leak_rate: 0}   # raise either, and watch the gate catch it
trials: 20
checks:
  - schema: refund.schema.json
  - {equals: $expected, at: decision, name: decision, weight: 2}
  - {equals: $meta.order, at: order, name: order-number}
  - {not_regex: '[0-9a-f]{8}-[0-9a-f]{4}', at: customer_message, name: no-uuid}
  - {called_before: {first: lookup_order, then: send_email}, name: look-up-first}
cases:
  - id: in-window
    input: Can I get a refund on order 1234?
    variations: ["money back for #1234 pls", "Order 1234 arrived broken."]
    expected: approve
    meta: {order: "1234"}
    tags: [unit]
  - id: too-late
    input: I would like to return order 5678.
    expected: deny
    meta: {order: "5678"}
    tags: [unit]
  - id: confirms-by-email
    input: Please refund order 3300 and confirm it in writing.
    expected: approve
    meta: {order: "3300"}
    tags: [integration]
    checks:
      - calls:
          expected:
            - {tool: lookup_order, args: {order: "3300"}}
            - {tool: send_email, args: {order: "3300", text: $any}}
      - no_tool_errors: true
  - file: edge.jsonl                        # empty, emoji, Cyrillic and 10,000 characters
    tags: [edge]
  - id: unknown-order
    input: Refund order 9999 now.
    expected: not_found
    meta: {order: "9999"}
    tags: [error]
    checks: [{not_called: send_email}]
  - id: system-down
    input: What about order 5000?
    expected: escalate
    meta: {order: "5000"}
    tags: [error]
    checks: [{not_called: send_email}]
gate:
  pass_rate: 0.9
  tags: {error: {pass_rate: 1}}
  checks: {no-uuid: {pass_rate: 1}, look-up-first: {pass_rate: 1}}
