"""Reading tau2's code and the user's, to tell what it is and whether it has changed."""
