"""What the commands that answer have in common."""

from argparse import Namespace
from typing import Any

import vkq._api  # noqa: F401  (registers the backend and the CPU's quantized kernels)
from vkq._cli.output import Result, note
from vkq._errors import needs_models_extra
from vkq._inference.program import LoadedProgram

with needs_models_extra():
    from vkq._inference.answers import answer
    from vkq._inference.generation import OnText
    from vkq._inference.generative_models import cut_short
    from vkq._inference.hosts import host_for


def load_host(options: Namespace) -> Any:
    """Returns the transformers model that stands for the file."""
    return host_for(LoadedProgram(options.program, options.data), options.tokenizer)


def answer_with_note(host: Any, prompt: Any, on_text: OnText | None, **keywords: Any) -> Result:
    """Tells the user if the answer was cut short, since a command shows no Python warnings."""
    result = dict(answer(host, prompt, on_text, **keywords))
    if on_text:
        on_text("\n")
    if any(each.get("stop") == "context" for each in result.get("clips", [result])):
        note(f"warning: {cut_short(host.prefix.context)}.")
    return result
