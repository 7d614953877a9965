"""A team's own tools and tasks: opening them, playing calls on them, and comparing end states."""
