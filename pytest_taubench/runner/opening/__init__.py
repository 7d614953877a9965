"""From a checked plan to a run folder that is ready to play."""
