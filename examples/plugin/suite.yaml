# Needs this folder installed: pip install examples/plugin
agent: {parrot: {times: 2}}
checks:
  - max_words: $expected
  - not_max_words: 1
cases:
  - input: Hello there
    expected: 4
    checks: [{equals: Hello there Hello there}]  # A count of words alone would pass an echo.
