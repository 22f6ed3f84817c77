"""The formats of a quantized weight, one to a file."""
