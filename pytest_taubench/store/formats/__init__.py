"""A loader for each form of a stored run, and the migrations of what earlier releases stored."""
