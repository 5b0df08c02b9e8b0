name: shop
agent: {python: "bot.py:answer"}
trials: 10
checks:                               # every case gets these
  - contains: $expected
cases:
  - id: hours
    input: When do you open?
    variations: ["what time do u open", "Are you open yet?"]
    expected: "9:00"
    tags: [faq]
  - file: tickets.csv
    columns: {input: question, expected: answer}
    tags: [tickets]
