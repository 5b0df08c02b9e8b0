# Runs offline, with a simulated agent and a simulated judge:
#   nofluke skill examples/skill/release-notes --suite examples/skill/suite.yaml
# docs/skills.md shows the same suite for Claude Code and a real judge.
agent: {python: "simulated.py:agent"}
judge: {agent: {python: "simulated.py:judge"}}
