"""Chooses the codes and scales of a model's weights, for vkq.recipes."""
