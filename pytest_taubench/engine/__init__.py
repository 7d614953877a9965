"""The only importer of tau2. `engine.Engine` loads it, and `patches.py` lists what we change."""
