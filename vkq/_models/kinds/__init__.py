"""The kinds of model, one to a file."""
