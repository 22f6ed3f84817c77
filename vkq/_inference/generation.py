"""Generates text with an exported language model. `vkq generate` and the chat example use it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
import transformers
from torch import Tensor

from vkq._cli.output import CommandError
from vkq._inference.language_models import LanguageModel


class ContextFull(CommandError):
    pass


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
