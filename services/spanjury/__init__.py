"""The gateway, the API and the command line, and the place where everything is put together."""
