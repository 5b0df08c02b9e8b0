  - id: follow-up
    input: And on holidays?
    when: cases.hours.pass_rate >= 0.9 and cases.refund.passed
