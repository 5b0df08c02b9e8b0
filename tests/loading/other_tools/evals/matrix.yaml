description: support
prompts:
  - {label: brief, raw: "Answer briefly: {{question}}"}
  - "Answer kindly, & in full: {{question}}"
providers:
  - {id: file://bot.js, label: old}
  - {id: file://bot.js, label: new, config: {broken: true}}
tests: file://tests.yaml
