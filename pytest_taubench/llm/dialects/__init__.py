"""The wire formats: a module for each `api_protocol`."""
