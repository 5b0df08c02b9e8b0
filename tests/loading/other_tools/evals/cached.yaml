prompts: ["{{question}}"]
providers:
  - {id: "openai:chat:simulated", config: {apiBaseUrl: "http://127.0.0.1:8123/v1", apiKey: made-up-4f9a1c77e2b0}}
tests: file://tests.yaml
