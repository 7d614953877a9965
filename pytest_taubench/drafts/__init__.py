"""Tasks drafted from real conversations."""
