"""Speed-ups into tau2. `guards.py` guards each, and --taubench-no-shortcuts ends them all."""
