"""The self-test bundle: vkq-run, small programs and their right answers, for a device."""
