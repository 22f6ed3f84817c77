"""One module per kernel family: chooses its variant and builds its dispatches."""
