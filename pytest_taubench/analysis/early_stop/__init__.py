"""Telling the whole run's verdict from a part of it. See `docs/explanation/early-stop.md`.

`claims.py` turns the gates into claims, `bets.py` tests one, and `Evidence` joins them into a
`Projection`. The verdict is not stored: the schedule and the report each work it out from the seed
in `run.json`. So `shuffled` must keep giving the same order for a seed.
"""
