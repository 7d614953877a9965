"""The run folder, and the other stored results that we read.

A `Run` is a manifest, a brief record of each trial, and an `Archive` that reads its conversations
one at a time. `load.py` picks a loader from `formats/`. Only those loaders, through
`migrations.py`, deal with what earlier releases stored. Only a run folder has a whole manifest;
the other formats fill in an outline of one.
"""
