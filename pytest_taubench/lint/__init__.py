"""Finding unsound tasks, with no model."""
