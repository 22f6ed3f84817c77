"""How the compiler declines a node."""


class Unsupported(Exception):
    """The node cannot be lowered. The message tells the user why."""


class TooWide(Unsupported):
    """An integer does not fit in int32, so what is computed from it may not fit either."""

    def __init__(self, subject: str) -> None:
        super().__init__(f"{subject} does not fit in the device's int32")
