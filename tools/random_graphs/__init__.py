"""Seeded random graphs, run by vkq and by eager PyTorch."""
