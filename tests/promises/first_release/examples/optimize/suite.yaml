# Works with any OpenAI-compatible server. To try it offline, start the simulated one:
#   python examples/optimize/simulated_model.py 8765 &
#   OPENAI_BASE_URL=http://127.0.0.1:8765/v1 nofluke optimize examples/optimize/suite.yaml --max-cost 1
name: triage
agent:
  model: openai:gpt-4o-mini
  system: {file: system.md}
checks:
  - equals: $expected
cases:
  - file: tickets.csv     # its `holdout` column keeps six tickets from the proposer
