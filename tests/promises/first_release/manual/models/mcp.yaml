agent:
  model: openai:gpt-4o
  mcp:
    - command: [python, shop_server.py]
      env: {SHOP_TOKEN: "${SHOP_TOKEN}"}
