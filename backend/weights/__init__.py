"""Constant weights, and the packed layouts that kernels read."""
