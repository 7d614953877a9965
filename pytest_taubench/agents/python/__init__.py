"""An agent that `pytest_taubench_agent` returns."""
