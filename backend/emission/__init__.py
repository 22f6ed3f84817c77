"""Turns the graph's tasks into steps, each with the kernels that can run it."""
