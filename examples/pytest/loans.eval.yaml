# Pytest collects this file too, as one test. `nofluke run` gives the same verdict.
agent: {python: "clerk.py:answer"}
trials: 20
checks:
  - contains: $expected
  - called: find_loan
cases:
  - {id: free, input: "Can I keep Emma?", expected: is renewed, checks: [{called: renew}]}
  - {id: reserved, input: "Can I keep Kim?", expected: has reserved, checks: [{not_called: renew}]}
gate: {pass_rate: 0.85}
