"""What vkq.recipes does for transformers' text models."""
