"""What we change in tau2. `table.py` lists each patch with its reason."""
