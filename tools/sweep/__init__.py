"""Exports a tiny random model of every architecture of transformers: ./dev sweep."""
