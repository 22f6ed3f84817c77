"""How a lowering declines a node."""


class Unsupported(Exception):
    """The node cannot be lowered. The message tells the user why."""
