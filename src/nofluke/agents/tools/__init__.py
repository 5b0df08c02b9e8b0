"""The tools of a `model` agent: canned results, Python functions and MCP servers."""
