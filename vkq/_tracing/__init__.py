"""Traces a user's module, and runs it without changing it."""
