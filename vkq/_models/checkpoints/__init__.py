"""Loads a model and its processors from a folder, the Hub or a GGUF file."""
