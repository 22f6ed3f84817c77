"""vkq generate"""

from argparse import Namespace
from functools import partial
from typing import Any

import torch

from vkq._cli.answering import answer_with_note, load_host
from vkq._cli.output import Result, note, stream
from vkq._errors import needs_models_extra

with needs_models_extra():
    from vkq._cli.chat import chat
    from vkq._files.text import decode_argument
    from vkq._format.tasks import TRANSCRIPTION

_KEYWORDS = (
    *("max_new_tokens", "system", "raw", "image", "language"),
    *("temperature", "top_k", "top_p", "repetition_penalty"),
)


def run(options: Namespace) -> Result:
    host = load_host(options)
    if options.seed is None:
        torch.seed()
    else:
        torch.manual_seed(options.seed % 2**64)
    options.system = options.system and decode_argument(options.system, "--system")
    reply_to = partial(_reply, host, options)
    if host.program.task == TRANSCRIPTION or host.main_input_name == "pixel_values":
        if not options.prompt or options.interactive:
            noun = "audio" if host.program.task == TRANSCRIPTION else "image"
            raise ValueError(f"{options.program} does not chat: give it one {noun} file")
        return reply_to(options.prompt)
    if not host.can_generate():
        task = host.program.task
        raise ValueError(f"{options.program}: writes no text. For its task, {task}, use `vkq run`")
    prompt = options.prompt and decode_argument(options.prompt, "the prompt")
    if prompt is not None and not options.interactive:
        return reply_to(prompt)
    return {"turns": chat(reply_to, prompt, has_memory=not host.config.is_encoder_decoder)}


def _reply(host: Any, options: Namespace, prompt: Any) -> Result:
    given = {name: value for name in _KEYWORDS if (value := getattr(options, name)) is not None}
    result = answer_with_note(host, prompt, None if options.json else stream, **given)
    if not options.json:
        note(f"[{_summary(result)}]")
    return result


def _summary(result: Result) -> str:
    if "clips" in result:
        return f"{result['sound_seconds']:.1f} s of audio in {result['seconds']:.1f} s"
    count, rate = result["prompt_tokens"], result["prompt_tokens_per_second"]
    parts = [f"prompt: {count} tokens, {rate:.1f} tokens/s"]
    if rate := result["decode_tokens_per_second"]:
        parts.append(f"decode: {len(result['tokens'])} tokens, {rate:.1f} tokens/s")
    if result["stop"] == "limit":
        parts.append("stopped at --max-new-tokens")
    return "; ".join(parts)


def show(_: Result, __: Namespace) -> None:
    """The text has been streamed."""
