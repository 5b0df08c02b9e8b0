"""A client for any server that speaks OpenAI's Chat Completions or Responses API."""
