agent:
  model: openai:gpt-4o
  system: {file: support.md}
  tools:
    - name: lookup_order
      description: Find an order by its number.
      parameters: {type: object, properties: {id: {type: string}}, required: [id]}
      returns: {state: sent}
cases:
  - input: Where is order A7?
    checks:
      - called: {tool: lookup_order, args: {id: A7}}
      - contains: sent
