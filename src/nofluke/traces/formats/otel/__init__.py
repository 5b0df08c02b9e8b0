"""Reading OpenTelemetry spans, whether they come from an exported file or from a running agent."""
