name: refunds
agent: {http: "https://bot.example.com/answer"}
cases:
  - {id: in-window, input: Can I get a refund on order 1234?, checks: [{contains: refund}]}
gate: {baseline: watch.baseline.json}
alerts:
  - webhook: ${SLACK_WEBHOOK}
monitor:
  remind: 4h
  keep: 30d
