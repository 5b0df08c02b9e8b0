"""`capture: true`, which sends an agent's model calls through a pass-through on loopback.

`trial` is the entry point. `server` takes each request, `upstream` knows where it goes, and `relay` and
`model_call` forward it. `replies` and `figures` turn what passed into the trace, and `outages` says whether
the provider is to blame for a failure.
"""
