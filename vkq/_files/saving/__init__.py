"""Writes a command's files, and never loses one that was there."""
