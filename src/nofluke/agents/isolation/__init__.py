"""Running a Python agent in worker processes, for `isolate: true` and `capture: true`."""
