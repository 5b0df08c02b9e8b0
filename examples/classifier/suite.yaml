# The messages in tickets.csv are made up, and model-labelled.
name: tickets
agent:
  python: "router.py:route"
  params: {forgets: []}   # try [someone, scam]: the pass rate still passes, but the recall of fraud does not
trials: 5
classification: {expected: $expected, at: queue}
cases:
  - file: tickets.csv
gate:
  pass_rate: 0.75
  classes:
    fraud: {recall: 0.8, precision: 0.8}
