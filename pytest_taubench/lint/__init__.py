"""Finding faulty tasks, with no model."""
