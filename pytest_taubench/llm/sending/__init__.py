"""Getting one request to its server: retries, connections and deadlines."""
