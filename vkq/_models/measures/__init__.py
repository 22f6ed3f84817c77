"""How far a quantized model lies from the float one, by the measure of its own task."""
