"""Knows which tokens a decoder's cache holds, and feeds it only those that it lacks."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import TypeAlias

import torch
from torch import Tensor

from vkq._errors import check_length
from vkq._inference.program import LoadedProgram

# Runs the decoder on a piece of the tokens, at these positions.
Decode: TypeAlias = Callable[[Tensor, Tensor], Tensor]


@dataclass
class Usage:
    """What a decoder has done."""

    tokens: int = 0
    seconds: float = 0.0


class PrefixCache:
    def __init__(self, program: LoadedProgram) -> None:
        self._max_tokens: int = program.constant("get_max_seq_len")
        self.context: int = program.constant("get_max_context_len", self._max_tokens)
        # How far a call may go back. A sliding window keeps one call's tokens for that.
        self._most_rewind = self.context if "encoder" in program.methods else self._max_tokens
        if program.constant("is_recurrent"):
            self._most_rewind = 0
        self.usage = Usage()
        self._prompt_length = 0
        self.forget()

    def forget(self) -> None:
        self._held: list[int] = []
        self._furthest = 0

    def begin_answer(self, prompt_length: int, is_in_a_chat: bool) -> None:
        """Keeps the cache only for the next turn of a chat.

        A prompt's kernels round differently from a single token's. So any other prompt is read
        whole, and its answer does not depend on what was asked before.
        """
        if not is_in_a_chat or prompt_length <= self._prompt_length:
            self.forget()
        self._prompt_length = prompt_length

    def next_logits(
        self, tokens: list[int], decode: Decode, images: Sequence[range] = ()
    ) -> Tensor:
        """Returns the logits of the token that follows these.

        Args:
            images: The positions of each image, which gets a call of its own.
        """
        check_length(len(tokens), self.context, "context")
        known = self._known_count(tokens)
        known = next((each.start for each in images if known in each), known)
        self._held, started = [], time.perf_counter()  # nothing counts as held if a call fails
        edges = {edge for each in images for edge in (each.start, each.stop) if edge > known}
        for first, end in pairwise(sorted({known, *edges, len(tokens)})):
            for start in range(first, end, self._max_tokens):
                piece = tokens[start : min(start + self._max_tokens, end)]
                logits = decode(torch.tensor([piece]), torch.arange(start, start + len(piece)))
        self._held = tokens
        self._furthest = max(self._furthest if known else 0, len(tokens))
        self.usage.tokens += len(tokens) - known
        self.usage.seconds += time.perf_counter() - started
        return logits.reshape(-1, logits.shape[-1])[-1]

    def _known_count(self, tokens: list[int]) -> int:
        """Returns how many of the tokens need not be fed again."""
        if tokens[:-1] == self._held:
            return len(self._held)
        pairs = zip(self._held, tokens[:-1], strict=False)
        common = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        return common if self._furthest - common <= self._most_rewind else 0
