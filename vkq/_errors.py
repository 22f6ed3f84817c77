"""The errors that are vkq's own. Any other is one of Python's, such as ValueError.

A message names an option in backticks, as Python spells it: `max_tokens` or `scheme="8w"`. The
command shows that as its flag.
"""

import contextlib
import traceback
from collections.abc import Iterator


class DeviceError(RuntimeError):
    """The runtime has refused a load or a call. The message is its cause."""


class ContextFull(ValueError):
    """A prompt does not fit in what the model was exported for."""


def check_length(tokens: int, most: int, option: str) -> None:
    """Raises ContextFull for more tokens than that option of the export has allowed."""
    if tokens > most:
        limit = "the context is full at" if option == "context" else "the file takes"
        raise ContextFull(
            f"the text has {tokens:,} tokens, and {limit} {most:,}. "
            f"Shorten it, or export with a larger `{option}`"
        )


def is_refusal(error: Exception) -> bool:
    """Returns whether vkq's own code has raised this ValueError, which then names its cause."""
    *_, (last_frame, _) = traceback.walk_tb(error.__traceback__)
    module = str(last_frame.f_globals.get("__name__"))
    return isinstance(error, ValueError) and module.startswith("vkq.")


def first_line(cause: object) -> str:
    return str(cause).strip().partition("\n")[0]


def unsupported_release(package: str, change: str) -> RuntimeError:
    """Returns the error for a package whose private workings are not those that vkq relies on."""
    from importlib import metadata  # slow to import, and the command needs this file at once

    version = metadata.version(package)
    return RuntimeError(
        f"vkq does not work with {package} {version}: {change}. Install an earlier one"
    )


@contextlib.contextmanager
def needs_models_extra() -> Iterator[None]:
    """Says what to install if an optional package, such as transformers, is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = "install vkq with its extra, as in pip install '.[models]'"
        raise ImportError(f"a Hugging Face model needs {error.name}: {advice}") from error
