"""One module for each kernel family. emission/family.py finds them all."""
