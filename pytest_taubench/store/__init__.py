"""The run folder, and the other stored results that we read."""
