"""Observing the provider SDKs and the instrumentation that a Python agent uses, without importing them."""
