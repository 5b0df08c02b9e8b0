agent:
  python: "bot.py:answer"
  params: {greeting: Hello}
cases:
  - input: A7
    checks:
      - contains: sent
      - called: {tool: lookup_order, args: {order: A7}}
