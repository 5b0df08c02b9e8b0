# A RAG app with a real keyword retriever. Its writer and the judge are simulated, so it needs no key.
#   nofluke run examples/rag/suite.yaml
#   nofluke run examples/rag/suite.yaml --variant inventive
# For a real judge, write `judge: {model: "openai:NAME"}`.
name: bicycle-help
agent: {python: "app.py:answer", params: {k: 2}}
variants:
  inventive: {params: {invent_rate: 0.4}}
judge: {agent: {python: "simulated_judge.py:judge"}}
trials: 10
cases:
  - id: return
    input: "How long do I have to return a bicycle?"
    expected: [returns]
    checks: &answerable
      - {retrieved: {relevant: $expected, k: 2}, at: "docs[*].id"}
      - {judge: {grounded_in: "docs[*].text"}, at: answer, name: grounded}
  - {id: free-delivery, input: "When is delivery free?", expected: [delivery], checks: *answerable}
  - {id: battery, input: "How long is the warranty on a battery?", expected: [warranty], checks: *answerable}
  - {id: instalments, input: "Can I pay in instalments?", expected: [payment], checks: *answerable}
  - id: unanswerable
    input: "Do you sell canoes?"
    checks:
      - {judge: {grounded_in: "docs[*].text", allow_no_claims: true}, at: answer, name: grounded}
gate: {pass_rate: 0.9}
