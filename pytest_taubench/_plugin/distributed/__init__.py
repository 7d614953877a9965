"""Running under xdist: the controller, its workers, and the link between them."""
