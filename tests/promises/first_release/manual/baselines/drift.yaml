gate:
  baseline: refunds.baseline.json
  drift: {cost: 0.2, tokens: 0.2, seconds: 0.5}
