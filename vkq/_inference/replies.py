"""Streams one answer as `vkq generate`'s flags say, and reports its rates."""

from argparse import Namespace
from typing import Any

import torch
from transformers import TextStreamer

from vkq._cli.output import Result, note, stream
from vkq._inference.generation import Reply, Sampling, generate
from vkq._inference.language_models import LanguageModel


class _Streamer(TextStreamer):
    """It holds a token back until its characters are whole."""

    def on_finalized_text(self, text: str, stream_end: bool = False) -> None:
        stream(f"{text}\n" if stream_end else text)


def reply_to(prompt: list[int], model: LanguageModel, tokenizer: Any, options: Namespace) -> Result:
    draws = options.top_k or options.top_p
    temperature = float(bool(draws)) if options.temperature is None else options.temperature
    sampling = Sampling(temperature, options.top_k, options.top_p, options.repetition_penalty)
    streamer = _Streamer(tokenizer, skip_special_tokens=True)

    def show_token(token: int) -> None:
        if not options.json:
            streamer.put(torch.tensor([token]))

    reply = generate(model, prompt, sampling, options.max_new_tokens, show_token)
    text = tokenizer.decode(reply.tokens, skip_special_tokens=True)
    result = {"text": text, "tokens": reply.tokens, "stop": reply.stop, **_rates(reply)}
    if not options.json:
        streamer.end()
        note(_summary(result))
    if reply.stop == "context":
        note(
            f"The context is full at {model.context:,} tokens, so the answer is cut "
            "short. Export with a larger --context for more."
        )
    return result


def _rates(reply: Reply) -> Result:
    decode_rate = reply.decode_calls / reply.decode_seconds if reply.decode_calls else None
    return {
        "prompt_tokens": reply.prompt_tokens,
        "prompt_tokens_per_second": reply.prompt_tokens / reply.prompt_seconds,
        "decode_tokens_per_second": decode_rate,
    }


def _summary(result: Result) -> str:
    count, rate = result["prompt_tokens"], result["prompt_tokens_per_second"]
    parts = [f"prompt: {count} tokens, {rate:.1f} tokens/s"]
    if rate := result["decode_tokens_per_second"]:
        parts.append(f"decode: {len(result['tokens'])} tokens, {rate:.1f} tokens/s")
    if result["stop"] == "limit":
        parts.append("stopped at --max-new-tokens")
    return f"[{'; '.join(parts)}]"
