agent: {python: "bot.py:echo"}
trials: 2
checks: [{human: "Is it kind?"}]
cases:
  - id: chat
    messages: [{role: user, content: "It broke."}, {role: assistant, content: "Sorry."}, {role: user, content: "Well?"}]
