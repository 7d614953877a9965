"""`taubench review`: what a model is asked about a run's failures, and the asking."""
