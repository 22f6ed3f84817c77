"""From a Hugging Face model's name to its programs: one driver, and a file for each kind."""
