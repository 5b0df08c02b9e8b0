# Pytest collects this file too, as one test. `nofluke run` gives the same verdict.
agent: {python: "clerk.py:answer"}
trials: 20
checks:
  - contains: $expected
cases:
  - {id: free, input: "Can I keep Emma?", expected: renewed}
  - {id: reserved, input: "Can I keep Kim?", expected: reserved}
gate: {pass_rate: 0.85}
