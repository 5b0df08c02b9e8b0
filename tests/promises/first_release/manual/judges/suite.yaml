agent: {python: "bot.py:answer"}
judge: {model: "openai:gpt-4o", calibration: judge.json}
checks:
  - max_length: 600
  - judge: {checklist: [The output apologises, The output promises no refund]}
cases:
  - {id: late, input: My parcel is a week late.}
