"""Telling the whole run's verdict from a part of it. `docs/early-stop.md` has the method."""
