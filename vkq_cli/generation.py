"""Generates text with an exported language model. `vkq generate` and the chat example use it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
import transformers
from executorch.runtime import Runtime
from torch import Tensor

import vkq
from vkq_cli.contents import read_program
from vkq_cli.output import CommandError
from vkq_format.program import constants_of

_NUMBERS = ("get_max_seq_len", "get_max_context_len", "get_eos_ids")


class ContextFull(CommandError):
    pass


class LanguageModel:
    """A .pte's `forward`, and what its KV cache holds."""

    def __init__(self, path: Path, data: Path | None) -> None:
        methods = {each["name"]: each for each in read_program(path).methods}
        metadata = {name: constants_of(each) for name, each in methods.items()}
        if not metadata.get("get_max_seq_len") or "forward" not in metadata:
            raise CommandError(
                f"{path}: is no language model, or lacks the metadata that `vkq export` now writes"
            )
        numbers = {
            name: list(map(int, each))
            for name, each in metadata.items()
            if name in _NUMBERS and each
        }
        self._max_tokens = numbers["get_max_seq_len"][0]
        self.context = numbers.get("get_max_context_len", [self._max_tokens])[0]
        self.end_tokens = set(numbers.get("get_eos_ids", []))
        self._takes_only_start = _last_input_sizes(methods["forward"]) == [1]
        self._program = Runtime.get().load_program(path, data_path=data)
        self._forward = _checked(lambda: self._program.load_method("forward"))
        self._cached: list[int] = []

    def next_logits(self, tokens: list[int]) -> tuple[Tensor, int]:
        """For the token after these. Also how many of them the cache did not hold yet."""
        pairs = zip(self._cached, tokens[:-1], strict=False)
        known = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        if len(self._cached) - known > self._max_tokens:  # a sliding window keeps no more than that
            known = 0
        self._cached = tokens[:known]
        for start in range(known, len(tokens), self._max_tokens):
            piece = tokens[start : start + self._max_tokens]
            positions = torch.arange(start, start + (1 if self._takes_only_start else len(piece)))
            inputs = [torch.tensor([piece]), positions]
            (logits,) = _checked(partial(self._forward.execute, inputs))
            self._cached += piece
        return logits.reshape(-1, logits.shape[-1])[-1:].float(), len(tokens) - known


def _last_input_sizes(method: Any) -> Any:
    """ExecuTorch's own LLM exporter takes the first token's position, rather than every token's."""
    inputs = [method["values"][index]["val"] for index in method["inputs"]]
    return inputs[-1].get("sizes") if inputs else None


def _checked(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except RuntimeError as error:
        raise CommandError(vkq.last_error() or str(error)) from error


@dataclass(frozen=True)
class Sampling:
    temperature: float  # 0 takes the likeliest token
    top_k: int | None
    top_p: float | None
    repetition_penalty: float | None

    def pick(self, tokens: list[int], logits: Tensor) -> int:
        steps = transformers.LogitsProcessorList()
        if self.repetition_penalty:
            steps.append(transformers.RepetitionPenaltyLogitsProcessor(self.repetition_penalty))
        if self.top_k:
            steps.append(transformers.TopKLogitsWarper(self.top_k))
        scores = steps(torch.tensor([tokens]), logits)
        if self.temperature == 0:
            return int(scores.argmax())
        scores = (scores - scores.max()).double() / self.temperature
        if self.top_p:
            scores = transformers.TopPLogitsWarper(self.top_p)(None, scores)
        return int(torch.multinomial(scores.softmax(-1), 1))


@dataclass
class Reply:
    prompt_tokens: int  # that the cache did not hold yet
    prompt_seconds: float
    tokens: list[int] = field(default_factory=list)
    decode_calls: int = 0
    decode_seconds: float = 0.0
    stop: str = "end"  # or "limit", or "context"


def generate(
    model: LanguageModel,
    prompt: list[int],
    sampling: Sampling,
    limit: int,
    on_token: Callable[[int], None],
) -> Reply:
    if not prompt:
        raise CommandError("the prompt has no tokens")
    if len(prompt) > model.context:
        raise ContextFull(
            f"the prompt has {len(prompt):,} tokens, and the context is full at {model.context:,}. "
            "Shorten it, or export with a larger --context"
        )
    start = time.perf_counter()
    logits, fed = model.next_logits(prompt)
    reply = Reply(fed, time.perf_counter() - start)
    while (token := sampling.pick(prompt + reply.tokens, logits)) not in model.end_tokens:
        reply.tokens.append(token)
        on_token(token)
        if len(reply.tokens) == limit or len(prompt) + len(reply.tokens) > model.context:
            reply.stop = "limit" if len(reply.tokens) == limit else "context"
            break
        start = time.perf_counter()
        logits, _ = model.next_logits(prompt + reply.tokens)
        reply.decode_seconds += time.perf_counter() - start
        reply.decode_calls += 1
    return reply
