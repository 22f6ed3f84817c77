"""One module per operator family. The registry imports them all."""
