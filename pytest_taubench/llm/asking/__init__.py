"""Asking a role's model, in a form that its server takes."""
