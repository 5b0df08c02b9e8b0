agent: {recorded: answers.jsonl}
checks: [{number: $expected}]
