"""Has transformers' `generate` write one answer, and reports why it ended and how fast it came."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeAlias, TypedDict

import torch
from torch import Tensor
from transformers import StoppingCriteria, TextStreamer

from vkq._inference.prefix_cache import Usage
from vkq._models.options import check_positive

# Gets each piece of an answer's text as it comes.
OnText: TypeAlias = Callable[[str], None]

DEFAULT_NEW_TOKENS = 256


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
    """`settings` are keywords of transformers' `generate`."""
    keywords = _as_keywords(settings)
    prompt_length = host.prompt_length(inputs)
    limit = _take_limit(keywords, host.generation_config, prompt_length)
    tokenizer, watch = host.companions.tokenizer, _FirstTokenWatch(host.prefix)
    # Beam search knows its answer only at the end.
    streams = on_text and keywords.get("num_beams", host.generation_config.num_beams) == 1
    keywords |= {"streamer": _Streamer(tokenizer, on_text)} if on_text and streams else {}
    keywords |= {
        "max_length": prompt_length + limit,
        "max_new_tokens": None,
        "stopping_criteria": [watch, *(keywords.get("stopping_criteria") or [])],
        "tokenizer": tokenizer,  # for `stop_strings`
        "num_return_sequences": 1,
        "return_dict_in_generate": False,
    }
    host.prefix.usage = Usage()
    with _on_one_thread():
        whole = host.generate(**inputs, **keywords)[0].tolist()

    tokens = whole[watch.prompt_length :]
    ends = keywords.get("eos_token_id", host.end_tokens)
    has_ended = ends is not None and tokens[-1] in torch.as_tensor(ends)
    is_forced = host.generation_config.forced_eos_token_id is not None
    stop = "end"
    if len(tokens) >= limit and (is_forced or not has_ended):
        stop = "limit"
    elif len(whole) >= host.prefix.context and not has_ended:
        stop = "context"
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


def _as_keywords(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the settings, with those of a `generation_config` among them."""
    keywords = dict(settings)
    if config := keywords.pop("generation_config", None):
        keywords = config.to_diff_dict() | keywords
        keywords.pop("transformers_version", None)
    if (keywords.get("num_return_sequences") or 1) > 1:
        raise ValueError(
            "there is one answer to a call: for num_return_sequences, use vkq.pipeline"
        )
    return keywords


def _take_limit(keywords: dict[str, Any], config: Any, prompt_length: int) -> int:
    """Removes the keywords that limit an answer, and returns the most new tokens."""
    limit, max_length = keywords.pop("max_new_tokens", None), keywords.pop("max_length", None)
    check_positive("max_new_tokens", limit)
    if limit is None and max_length is not None:
        if max_length <= prompt_length:
            raise ValueError(f"max_length must be above the prompt's {prompt_length} tokens")
        return int(max_length - prompt_length)
    # A max_length that the prompt has passed already is a leftover of training, and no limit.
    room = (config.max_length or 0) - prompt_length
    default = min(room, DEFAULT_NEW_TOKENS) if room > 0 else DEFAULT_NEW_TOKENS
    return int(limit or config.max_new_tokens or default)


class _FirstTokenWatch(StoppingCriteria):
    """Notes where the prompt ends, and what reading it took.

    It stops nothing: a stopping criterion is the one callback that beam search also makes.
    """

    def __init__(self, prefix: Any) -> None:
        self._prefix = prefix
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
        if count > 1:  # or another answer may be under way, and will put the count back
            torch.set_num_threads(count)
