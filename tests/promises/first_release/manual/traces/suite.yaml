agent: {recorded: runs.jsonl}
checks: [{called: lookup_order}]
