"""The measure of a model that transcribes speech."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any, ClassVar

from torch import Tensor

from vkq._models.measures.distributions import NextTokens, classes_but_for_ties
from vkq._models.measures.measure import Figures


class Transcripts(NextTokens):
    """A result has logits for each frame, or for each token of the float model's transcript."""

    # A few recordings seldom change a word, so the KL stands for those that were not tried.
    bounds: ClassVar = {"word_error": 0.0, "kl": 0.01}

    def __init__(self, tokenizer: Any | None) -> None:
        self._tokenizer = tokenizer

    def figures(self, expected: Sequence[Tensor], actual: Sequence[Tensor]) -> Figures:  # type: ignore[override]
        """Returns the words that are changed, added or dropped, over the float model's words."""
        edits = words = 0
        for float_logits, logits in zip(expected, actual, strict=True):
            wanted = self._words(float_logits.argmax(-1))
            given = self._words(classes_but_for_ties(float_logits, logits))
            steps = SequenceMatcher(None, wanted, given, autojunk=False).get_opcodes()
            edits += sum(max(b - a, d - c) for step, a, b, c, d in steps if step != "equal")
            words += len(wanted)
        return {"word_error": edits / max(words, 1)} | super().figures(expected, actual)

    def _words(self, batch: Tensor) -> list[Any]:
        tokens: list[int] = batch[0].tolist()
        if self._tokenizer is None:
            return tokens
        return re.findall(r"[\w']+", self._tokenizer.decode(tokens).lower())
