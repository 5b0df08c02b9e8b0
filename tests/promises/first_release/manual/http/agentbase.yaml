agent:
  agentbase: {mode: fast, system: {file: support.md}, version: v2}   # each is optional
  settings: {rules: [Never promise a refund.]}
