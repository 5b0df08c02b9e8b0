nofluke.expect(
    reply,
    checks.Judge(checklist=["It says why the loan cannot be renewed."]),
    input=question,
    judge={"model": "openai:gpt-4o"},
)
