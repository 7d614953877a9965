"""Speed-ups into tau2. Each has a guard, and --taubench-no-shortcuts ends them all."""
