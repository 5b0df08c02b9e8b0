description: support
prompts: ["Answer briefly: {{question}}"]
providers: [file://bot.js]
tests: file://tests.yaml
