- description: refund
  vars: {question: "How long does a refund take?"}
  assert: [{type: contains, value: 5 days}]
- description: hours
  vars: {question: "What are your hours?"}
  assert: [{type: contains, value: "9"}]
- vars: {question: "How do you ship?"}
  assert: [{type: icontains, value: post, metric: carrier}]
