"""Models from Hugging Face. Only these modules need transformers."""
