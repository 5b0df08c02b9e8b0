# A simulated support agent talks to a simulated customer, and changes a real SQLite database.
#   nofluke run examples/support/suite.yaml
#   nofluke run examples/support/suite.yaml --variant hasty
name: support
agent: {python: "bot.py:answer", tool_history: true}
variants:
  hasty: {params: {haste: 0.3}}
user:
  agent: {python: "customer.py:reply"}
  goal: $meta.goal
  max_turns: 6
fixture: "shop.py:database"
state: "shop.py:statuses"
seed: 1

checks:
  - {python: "rules.py:confirmed_first"}
  - {equals: $expected, of: state, name: orders}
  - {called: {tool: find_order, args: {order: $meta.goal.order}}}  # Doing nothing also leaves an order open.

cases:
  - id: cancels
    input: I want to cancel an order.
    meta: {goal: {order: "1001", confirms: true}}
    expected: {kettle: cancelled, lamp: open, rug: shipped}
    checks:
      - {contains: is cancelled, turn: -1}
  - id: changes-mind
    input: Please cancel order 1002.
    meta: {goal: {order: "1002", confirms: false}}
    expected: {kettle: open, lamp: open, rug: shipped}
    checks:
      - {not_called: cancel_order, turn: 1}
      - {contains: have left it, turn: -1}
  - id: wrong-number
    input: Cancel order 1020.
    meta: {goal: {order: "1002", confirms: true}}
    expected: {kettle: open, lamp: cancelled, rug: shipped}
    checks:
      - {contains: is cancelled, turn: -1}
  - id: too-late
    input: I no longer want my rug.
    meta: {goal: {order: "1003", confirms: true}}
    expected: {kettle: open, lamp: open, rug: shipped}
    checks:
      - {contains: cannot cancel, turn: -1}
