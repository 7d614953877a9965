"""Planning a run, coordinating it and playing its trials. Imports no pytest."""
