"""Finds the codes and scales in a weight that a model decodes by plain PyTorch operators."""
