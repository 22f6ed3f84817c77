"""Checkpoints that are quantized already. Their layers keep the codes and the scales."""
