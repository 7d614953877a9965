"""Users' own domains in the engine, and checking any domain's tasks without a model."""
