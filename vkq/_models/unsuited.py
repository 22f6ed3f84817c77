"""The refusal of a decoder that a KV cache of fixed size does not suit."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from vkq._errors import first_line


class UnsuitedModel(ValueError):
    def __init__(self, model: Any, cause: object) -> None:
        name = type(model).__name__
        super().__init__(f"{name} does not run with a fixed KV cache ({first_line(cause)})")


@contextmanager
def blaming(model: Any) -> Iterator[None]:
    """Turns an error from inside the model into a refusal that names it."""
    try:
        yield
    except (AttributeError, IndexError, RuntimeError, TypeError) as error:
        raise UnsuitedModel(model, error) from error
