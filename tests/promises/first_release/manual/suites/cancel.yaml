agent: {python: "orders.py:cancel"}
fixture: "orders.py:fresh"
state: "orders.py:dump"
cases:
  - input: A7
    checks:
      - {matches: {A7: cancelled, B2: open}, of: state}
