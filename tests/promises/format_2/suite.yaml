name: orders
agent:
  model: openai:simulated
  base_url: http://model.test/v1
  system: You answer questions about orders.
  price: {input: 1, output: 2}
  tools:
    - name: lookup_order
      parameters: {type: object, properties: {id: {type: string}}}
      returns: {state: sent}
trials: 4
checks: [{called: lookup_order}, {contains: sent}]
cases:
  - {id: plain, input: "Where is order A7?"}
  - {id: photo, input: "Where is this parcel?", files: [dot.png]}
  - id: chat
    messages:
      - {role: user, content: "I ordered a lamp."}
      - {role: assistant, content: "What is the order's number?"}
      - {role: user, content: "B2."}
gate: {baseline: baseline.json, replay: true}
