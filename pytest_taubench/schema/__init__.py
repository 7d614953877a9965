"""The typed data that every layer shares, and that a run folder and a report store."""
