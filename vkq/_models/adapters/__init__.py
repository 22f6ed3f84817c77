"""Modules that give a transformers model the inputs and outputs of an exported method."""
