"""Running under xdist: its two sides, the scheduler and the fork server."""
