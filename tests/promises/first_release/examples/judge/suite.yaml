# A judge on any server that speaks OpenAI's protocol; set OPENAI_BASE_URL. To test the judge itself:
#   nofluke calibrate examples/judge/labels.csv --suite examples/judge/suite.yaml --out examples/judge/judge.json
# No person labelled labels.csv: each answer stands there with an apology (pass) and without one (fail).
name: apologies
agent: {python: "bot.py:answer"}
judge:
  model: openai:HuggingFaceTB/SmolLM2-360M-Instruct
  settings: {max_tokens: 60}
  calibration: judge.json
trials: 2
concurrency: 1
checks:
  - judge: {checklist: [The output apologises to the customer]}
cases:
  - {id: late, input: My parcel is a week late.}
  - {id: cracked, input: The vase arrived cracked.}
gate: {calibrated: true}
