"""Keeping requests within a server's limits."""
