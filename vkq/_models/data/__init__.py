"""Inputs to calibrate a model on, and others to measure it on."""
