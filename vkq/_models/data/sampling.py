"""Has a language model write its own calibration text."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# Left alone, a model writes much of one kind. These send it in different directions.
_OPENINGS = (
    "The",
    "In the",
    "When",
    "A new study",
    "She",
    "I",
    "def",
    "Chapter 1\n",
    "How to",
    "The government",
    "Abstract\n",
    "This function",
    "It was",
    "The history of",
    "Question:",
    "The system",
)


@torch.no_grad()
def own_writing(
    model: Any, tokenizer: Any, shape: tuple[int, int], progress: Callable[[int, int], None] | None
) -> Tensor:
    """Of [texts, length], drawn from the model's whole distribution. It is the same each time."""
    chance, (count, length) = torch.Generator().manual_seed(0), shape
    openings = _openings(model, tokenizer, chance, count)
    tokens = torch.tensor([[opening[0]] for opening in openings])
    state: dict[str, Any] = {}
    for position in range(1, length):
        outputs = model(tokens[:, -1:], use_cache=True, **state)
        # Whatever the model calls its cache, it takes it back under that name.
        state = {name: value for name, value in outputs.items() if name != "logits"}
        following = torch.multinomial(
            outputs.logits[:, -1].float().softmax(-1), 1, generator=chance
        )
        for row, opening in enumerate(openings):
            if position < len(opening):
                following[row] = opening[position]
        tokens = torch.cat([tokens, following], 1)
        if progress:
            progress(position + 1, length)
    return tokens


def _openings(model: Any, tokenizer: Any, chance: torch.Generator, count: int) -> list[list[int]]:
    if tokenizer is None:
        vocabulary = model.config.get_text_config().vocab_size
        return torch.randint(vocabulary, (count, 1), generator=chance).tolist()
    openings = [tokenizer(_OPENINGS[i % len(_OPENINGS)])["input_ids"] for i in range(count)]
    if tokenizer.chat_template:  # then some are conversations, in which it also asks
        for i, request in enumerate(["Explain", "Write", "What", "Can you"][: count // 8]):
            openings[i] = tokenizer.apply_chat_template(
                [{"role": "user", "content": request}], continue_final_message=True
            )["input_ids"]
    return openings
