# pip install 'nofluke[otel]' langgraph openinference-instrumentation-langchain
name: langgraph
agent: {python: "bot.py:answer"}
checks:
  - no_tool_errors: true
  - max_steps: 3
cases:
  - id: seats-free
    input: Book me a flight to Oslo.
    checks:
      - contains: seat 12A
      - calls:
          expected:
            - {tool: find_flight, args: {city: Oslo}}
            - {tool: book_seat, args: {city: Oslo}}
  - id: flight-full
    input: Book me a flight to Lima.
    checks:
      - called: {tool: find_flight, args: {city: Lima}, times: 1}
      - not_called: book_seat
