"""Loads the .pte of a command that answers."""

from argparse import Namespace
from typing import Any

import vkq._api  # noqa: F401  (registers the backend and the CPU's quantized kernels)
from vkq._errors import needs_models_extra
from vkq._inference.program import LoadedProgram


def load_host(options: Namespace) -> Any:
    """Returns the transformers model that stands for the file."""
    program = LoadedProgram(options.program, options.data)
    with needs_models_extra():
        from vkq._inference.hosts import host_for

        return host_for(program, options.tokenizer)
