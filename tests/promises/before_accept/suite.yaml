name: desk
agent: {python: "bot.py:answer"}
judge: {agent: {python: "bot.py:judge"}, calibration: judge.json}
trials: 20
checks:
  - python: "bot.py:short"
  - {name: polite, judge: It apologises}
cases:
  - {id: late, input: "Is it late?"}
  - {id: long, input: "Where is the parcel that I sent?", meta: {slack: 30}}
  - {id: policy, input: "Returns?", files: [policy.txt]}
  - {id: hidden, input: "Who?", holdout: true}
gate: {baseline: baseline.json}
