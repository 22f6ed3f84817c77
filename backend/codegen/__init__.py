"""Kernels as SPIR-V, and the dispatches and steps that launch them."""
