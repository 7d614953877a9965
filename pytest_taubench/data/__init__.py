"""Data sets and the task catalogue. Imports no tau2."""
