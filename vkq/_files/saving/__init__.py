"""Writes files, and never loses one that was there."""
