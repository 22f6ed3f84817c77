"""How a lowering declines a node."""

TOO_WIDE = "does not fit in the device's int32"


class Unsupported(Exception):
    """The node cannot be lowered. The message tells the user why."""
