"""A ranking and a history in words and tables, shared by the terminal and the page."""
