"""Playing trials, in the controlling process or in another."""
