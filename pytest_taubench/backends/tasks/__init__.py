"""Tasks as a person writes them, in YAML, read into tau2's format."""
