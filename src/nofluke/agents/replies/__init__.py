"""Reading the reply of a command or an HTTP service, whether it comes whole or as a stream."""
