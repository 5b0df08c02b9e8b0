description: traps
prompts: ['[{"role": "system", "content": "Be brief."}, {"role": "user", "content": "{{question}}"}]']
providers:
  - id: file://bot.js
    config: {apiKey: made-up-4f9a1c77e2b0, headers: {X-Team-Token: made-up-83d1e6b05a9c}}
tests:
  - {description: twin, vars: {question: hours}, assert: [{type: contains, value: "9"}]}
  - {description: twin, vars: {question: hours}, assert: [{type: contains, value: "9"}]}
  - {description: same question, vars: {question: ship}, assert: [{type: contains, value: post}]}
  - {description: same question, vars: {question: ship}, assert: [{type: contains, value: air}]}
  - {description: listed, vars: {question: [hours, ship]}, assert: [{type: contains, value: We}]}
  - {description: crash, vars: {question: crash}, assert: [{type: contains, value: We}]}
  - {description: leak, vars: {question: leak}, assert: [{type: contains, value: We}]}
  - {description: tool, vars: {question: order 7}, assert: [{type: contains, value: find_order}]}
  - {description: no assertion, vars: {question: hours}}
  - description: threshold
    vars: {question: hours}
    threshold: 0.5
    assert: [{type: contains, value: "9", weight: 3}, {type: contains, value: Sunday}]
  - description: partial
    vars: {question: hours}
    assert: [{type: javascript, value: "0.75", threshold: 0.5}, {type: contains, value: Sunday, weight: 0}]
  - description: set
    vars: {question: hours}
    assert:
      - {type: assert-set, threshold: 0.5, assert: [{type: contains, value: "9"}, {type: contains, value: Sunday}]}
      - {type: contains, value: open}
  - description: grader down
    vars: {question: hours}
    assert:
      - {type: llm-rubric, value: is polite, provider: {id: "openai:chat:simulated", config: {apiBaseUrl: "http://127.0.0.1:8123/down", apiKey: made-up-4f9a1c77e2b0}}}
  - description: assertion throws
    vars: {question: hours}
    assert: [{type: javascript, value: "output.no.such.field"}]
