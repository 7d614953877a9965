"""The model layer: protocols, retries and usage. Imports neither tau2 nor pytest."""
