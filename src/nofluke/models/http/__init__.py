"""HTTP requests to models and services: sending, retrying, and deciding who is to blame for a failure."""
