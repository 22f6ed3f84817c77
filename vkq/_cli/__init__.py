"""The vkq command. It stands outside the vkq package, whose import takes seconds and prints."""
