"""Keeping each conversation's requests and replies, and answering from an earlier run's."""
