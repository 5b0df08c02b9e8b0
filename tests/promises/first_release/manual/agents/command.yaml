agent: {command: [python3, fixer.py]}
trials: 3
cases:
  - input: Fix the bug in add.
    files: [repo/.]
    checks:
      - {contains: "a + b", in_file: calc.py}
      - command: {run: [python3, hidden_test.py], files: [hidden_test.py]}
