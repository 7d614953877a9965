"""Planning a run, coordinating it and playing its trials. Imports no pytest.

A `Plan` has a `TurnSource`, which gives the trials, says which roles they need, and says how each
begins: live, from a `ReplaySource` or from a `RewindSource`. The `Coordinator` has a trial
wait while the schedule or the budget does not admit it. Both always do when nothing is in flight.
"""
