  body: {messages: $messages}                 # the conversation so far, as {role, content}
  body: {text: $input, session: $trial.id}    # `turns` only, for a service that remembers
