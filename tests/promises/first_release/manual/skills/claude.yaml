agent:
  command: [claude, -p, --output-format, stream-json, --verbose]
  format: claude-stream
judge: {model: "openai:gpt-4o"}
timeout: 600
