checks:
  - {equals: $baseline, at: decision}
  - {similar: {to: $baseline, min: 0.7}, at: customer_message}
