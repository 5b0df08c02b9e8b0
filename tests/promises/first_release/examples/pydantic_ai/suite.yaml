# pip install 'nofluke[otel]' pydantic-ai-slim
name: pydantic-ai
agent: {python: "bot.py:answer"}
checks:
  - no_tool_errors: true
  - max_steps: 3
  - max_tokens: 500
cases:
  - id: in-window
    input: Please refund order 1234.
    checks:
      - contains: on its way
      - calls:
          expected:
            - {tool: lookup_order, args: {order: "1234"}}
            - {tool: refund, args: {order: "1234"}}
  - id: too-late
    input: Please refund order 5678.
    checks:
      - called: {tool: lookup_order, args: {order: "5678"}, times: 1}
      - not_called: refund
