cases:
  - id: late-refund
    kind: regression
    input: I want my money back for order 1234
    expected: approved
    checks:
      - equals: $expected
    kept_from:
      suite: refunds
      case: late-refund
      run: 45636f6033
      trial: 3
      date: '2026-12-26'
      reason: "equals: output is 'denied', expected 'approved'"
