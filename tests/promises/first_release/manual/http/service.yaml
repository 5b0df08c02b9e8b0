agent:
  http: https://staging.example.com/ask
  headers: {Authorization: "Bearer ${SERVICE_TOKEN}"}
  body: {question: $input, user: $meta.user}
  output_at: answer.text
  tool_calls_at: steps
  cost_at: usage.usd
