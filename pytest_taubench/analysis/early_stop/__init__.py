"""Telling the whole run's verdict from a part of it. See `docs/explanation/early-stop.md`."""
