"""End states, and whether two are the same apart from new ids and the clock."""
