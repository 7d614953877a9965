"""Helpers that every layer uses: errors, files, text and secrets."""
