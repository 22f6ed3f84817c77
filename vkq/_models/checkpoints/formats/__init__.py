"""The formats of checkpoints that are quantized already, one to a file."""
