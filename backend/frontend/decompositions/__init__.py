"""Operators written as others, in plain PyTorch. The registry imports every module."""
