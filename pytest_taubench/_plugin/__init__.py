"""All that needs pytest or xdist: collection, fixtures, outcomes and other plugins' reports."""
