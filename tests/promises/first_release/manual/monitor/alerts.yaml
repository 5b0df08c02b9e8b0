alerts:
  - webhook: ${SLACK_WEBHOOK}
  - webhook: https://ops.example.com/nofluke
    headers: {Authorization: "Bearer ${OPS_TOKEN}"}
  - command: [python, page.py]
