"""A stored run in the forms that other tools read: training data and traces."""
