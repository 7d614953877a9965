"""Checking a domain and its tasks without a model, for a run's start and for lint."""
