"""A team's own tools and tasks: opening them, playing calls on them, and comparing end states.

A `Domain` is not put into tau2's registry. `engine/backend_environments.py` gives the orchestrator
an environment that holds one `Session`, which is an opened backend with its thread. It gives the
evaluator two whose hashes, when compared, play a `GoldComparison`.

- `plays.py` plays a `Script`. It resolves a task's references, and `renaming.py` turns a
  conversation's ids into those that the same calls return now.
- `states/compare.py` finds the new ids by playing each side twice. `rows.py` blanks them out, and
  `pairing.py` lists what is left. The reward and the explanation both come from that list.
- `survey.py` and `freshness.py` play the gold actions before a run.
"""
