"""A loader for each form of a stored run. Only these know what earlier releases stored."""
