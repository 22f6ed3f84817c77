"""Speed and size, beside the peers. docs/reference/performance.md has the figures."""
