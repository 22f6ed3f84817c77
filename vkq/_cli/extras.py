"""Names what to install when an optional package is missing."""

import contextlib
from collections.abc import Iterator

from vkq._cli.output import CommandError


@contextlib.contextmanager
def needs_transformers() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        advice = "install vkq with its extra, as in pip install '.[models]'"
        raise CommandError(f"a Hugging Face model needs {error.name}: {advice}") from error
