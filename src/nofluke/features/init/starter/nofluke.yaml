# yaml-language-server: $schema=nofluke.schema.json
# Run this with: nofluke run nofluke.yaml
name: starter
agent: {python: "agent.py:answer"}  # or {model: "openai:gpt-4o-mini", system: "You are..."}
trials: auto                        # 20 a case; with a baseline, only as many as it takes
checks:                             # for every case
  - contains: $expected
cases:
  - id: shipped
    input: Where is order 1001?
    expected: shipped
    checks:
      - called: {tool: find_order, args: {number: "1001"}}
  - id: unknown-order
    input: Where is order 9999?
    expected: cannot find
  - id: no-number
    input: Where is my parcel?
    expected: order number
    checks:
      - not_called: find_order
gate:
  pass_rate: 0.85                   # with no gate, every trial must pass
  # A threshold fails a sound agent by luck, or lets a real drop through. Put this in its place:
  #   baseline: nofluke.baseline.json
  # and create that file with: nofluke accept nofluke.yaml
