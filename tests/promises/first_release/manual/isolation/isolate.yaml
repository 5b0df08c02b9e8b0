agent: {python: "bot.py:answer", isolate: true}
