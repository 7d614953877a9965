"""Deciding what is played and when to stop, in the controlling process."""
