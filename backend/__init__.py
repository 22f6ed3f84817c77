"""The compiler: turns a partition of an edge program into a plan."""
