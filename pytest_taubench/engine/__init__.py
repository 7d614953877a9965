"""The only importer of tau2. `Engine` loads it, and `patches/table.py` lists what we change."""
