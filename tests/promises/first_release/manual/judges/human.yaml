checks:
  - human: Would you send this to a customer?
