gate:
  baseline: refunds.baseline.json
  pass_rate: 0.8
  tags: {billing: {pass_all_k: {k: 5, min: 0.9}}}
  checks: {no-uuid: {pass_rate: 1}}
