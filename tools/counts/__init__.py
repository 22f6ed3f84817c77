"""Compiles the hot layers with real GPUs' compilers, and counts their instructions."""
