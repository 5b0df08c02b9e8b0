# Runs against any OpenAI-compatible server. docs/guides/models.md shows how to start a small local one.
#   OPENAI_BASE_URL=http://127.0.0.1:8000/v1 nofluke run examples/chat/suite.yaml
name: chat
agent:
  model: openai:HuggingFaceTB/SmolLM2-360M-Instruct
  system: Answer in one short sentence.
  prompt: What is the capital of {{input}}?
  settings: {max_tokens: 16, temperature: 0.7}
trials: 3
concurrency: 1      # the local server answers one call at a time
checks:
  - {contains: $expected, ignore_case: true}
  - {not_contains: $meta.others, ignore_case: true}  # Or a list of every capital would pass.
  - max_tokens: 100
cases:
  - {id: france, input: France, expected: Paris, meta: {others: [Tokyo, Rome]}}
  - {id: japan, input: Japan, expected: Tokyo, meta: {others: [Paris, Rome]}}
  - {id: italy, input: Italy, expected: Rome, meta: {others: [Paris, Tokyo]}}
gate:
  pass_rate: 0.6
