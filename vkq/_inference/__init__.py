"""Runs a .pte: as a function, and under transformers' generate and pipelines."""
