"""Passes that merge operations. They only make a graph faster or smaller."""
