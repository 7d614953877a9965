"""Scores, paired tests, gates and the exit status, as pure functions of a run."""
