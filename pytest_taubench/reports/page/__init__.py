"""Self-contained pages. Model text reaches them only as data, which the scripts show as text."""
