"""Decides which nodes run on Vulkan."""
