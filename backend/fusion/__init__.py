"""Passes that merge operations. They only make a plan faster or smaller."""
