"""Has transformers' `generate` write one answer, and reports why it ended and how fast it came."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeAlias, TypedDict

import torch
from torch import Tensor
from transformers import StoppingCriteria, StoppingCriteriaList, TextStreamer

from vkq._inference.prefix_cache import Usage
from vkq._models.options import check_positive

# Gets each piece of an answer's text as it comes.
OnText: TypeAlias = Callable[[str], None]

DEFAULT_NEW_TOKENS = 256
SAMPLING = ("temperature", "top_k", "top_p", "min_p", "typical_p")
_COLDEST = 1e-5  # below this temperature, sampling would overflow, and is greedy anyway


class Reply(TypedDict):
    text: str
    tokens: list[int]
    stop: str  # "end", "limit" or "context"
    prompt_tokens: int  # that the cache did not hold yet
    prompt_tokens_per_second: float
    decode_tokens_per_second: float | None


def generate_reply(
    host: Any, inputs: dict[str, Any], settings: Mapping[str, Any], on_text: OnText | None
) -> Reply:
    """`settings` are keywords of transformers' `generate`. One that is None is not given."""
    keywords = _with_sampling(host, {k: v for k, v in settings.items() if v is not None})
    prompt_length = 1 if host.config.is_encoder_decoder else inputs["input_ids"].shape[1]
    host.prefix.check_fits(prompt_length)
    limit, room = _take_limit(host, keywords, prompt_length), host.room_after(prompt_length)
    tokenizer, watch = host.companions.tokenizer, _FirstTokenWatch(host.prefix)
    # Beam search knows its answer only at the end.
    streams = on_text and keywords.get("num_beams", host.generation_config.num_beams) == 1
    keywords |= {"streamer": _Streamer(tokenizer, on_text)} if on_text and streams else {}
    keywords |= {
        "max_new_tokens": min(limit, room),
        "stopping_criteria": StoppingCriteriaList([watch, *keywords.get("stopping_criteria", [])]),
        "tokenizer": tokenizer,  # for `stop_strings`
        "num_return_sequences": 1,
        "return_dict_in_generate": False,
    }
    with _on_one_thread():
        tokens = host.generate(**inputs, **keywords)[0, watch.prompt_length :].tolist()

    ends = keywords.get("eos_token_id", host.end_tokens)
    has_ended = tokens[-1] in (ends if isinstance(ends, list) else [ends])
    is_forced = host.generation_config.forced_eos_token_id is not None
    stop = "end"
    if len(tokens) >= min(limit, room) and (is_forced or not has_ended):
        stop = "limit" if limit <= room else "context"
    tokens = tokens[:-1] if has_ended else tokens
    text = tokenizer.decode(tokens, skip_special_tokens=True)
    if on_text and not streams:
        on_text(text)
    prefill, total = watch.prefill, host.prefix.usage
    decoded, seconds = total.tokens - prefill.tokens, total.seconds - prefill.seconds
    return Reply(
        text=text,
        tokens=tokens,
        stop=stop,
        prompt_tokens=prefill.tokens,
        prompt_tokens_per_second=prefill.tokens / prefill.seconds,
        decode_tokens_per_second=decoded / seconds if decoded else None,
    )


def _with_sampling(host: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """Decoding is greedy unless the caller asks to sample, whatever the model's own settings."""
    temperature = keywords.get("temperature", 1.0)
    if not temperature >= 0:
        raise ValueError(f"`temperature` must be 0 or more, not {temperature}")
    asks_to_sample = keywords.get("do_sample", any(name in keywords for name in SAMPLING))
    if not asks_to_sample or temperature < _COLDEST:
        return {k: v for k, v in keywords.items() if k not in SAMPLING} | {"do_sample": False}
    if "temperature" in keywords:
        keywords["temperature"] = float(temperature)
    # transformers' own default would draw from only 50 tokens.
    return {"top_k": host.generation_config.top_k or 0} | keywords | {"do_sample": True}


def _take_limit(host: Any, keywords: dict[str, Any], prompt_length: int) -> int:
    """Removes the keywords that limit an answer, and returns the most new tokens."""
    limit, max_length = keywords.pop("max_new_tokens", None), keywords.pop("max_length", None)
    if limit is None and max_length is not None:
        limit = max_length - prompt_length
    check_positive("max_new_tokens", limit)
    return int(limit or host.generation_config.max_new_tokens or DEFAULT_NEW_TOKENS)


class _FirstTokenWatch(StoppingCriteria):
    """Notes where the prompt ends, and what reading it took. It stops nothing."""

    def __init__(self, prefix: Any) -> None:
        self._prefix, prefix.usage = prefix, Usage()
        self.prompt_length, self.prefill = 0, Usage()

    def __call__(self, input_ids: Tensor, *_: Any, **__: Any) -> Tensor:
        if not self.prompt_length:
            self.prompt_length, self.prefill = input_ids.shape[1] - 1, replace(self._prefix.usage)
        return torch.zeros(len(input_ids), dtype=torch.bool)


class _Streamer(TextStreamer):
    """It holds a token back until its characters are whole."""

    def __init__(self, tokenizer: Any, on_text: OnText) -> None:
        super().__init__(tokenizer, skip_prompt=True, skip_special_tokens=True)
        self._on_text = on_text

    def on_finalized_text(self, text: str, stream_end: bool = False) -> None:
        self._on_text(text)


@contextlib.contextmanager
def _on_one_thread() -> Iterator[None]:
    """PyTorch's idle threads would spin on the cores that a driver needs."""
    count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(count)
