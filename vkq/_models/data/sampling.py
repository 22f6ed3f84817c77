"""Has a model write its own text to calibrate on."""

from typing import Any

import torch
from torch import Tensor

from vkq._models.metadata import start_token
from vkq._progress import Progress

_ANSWER_TOKENS = 64

# Left alone, a model writes much of one kind. These send it in different directions.
_OPENINGS = (
    "The",
    "In the",
    "When",
    "She",
    "A new study",
    "def",
    "I",
    "import",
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
    model: Any, tokenizer: Any, shape: tuple[int, int], progress: Progress | None
) -> Tensor:
    """Samples tokens of [texts, length] from the model's whole distribution, with a fixed seed."""
    generator, (count, length) = torch.Generator().manual_seed(0), shape
    openings = _openings(model, tokenizer, generator, count)
    tokens = torch.tensor([[opening[0]] for opening in openings])
    state: dict[str, Any] = {}
    for position in range(1, length):
        outputs = model(tokens[:, -1:], use_cache=True, **state)
        # Whatever the model calls its cache, it takes it back under that name.
        state = {name: value for name, value in outputs.items() if name != "logits"}
        following = _drawn(outputs.logits[:, -1], generator)
        for row, opening in enumerate(openings):
            if position < len(opening):
                following[row] = opening[position]
        tokens = torch.cat([tokens, following], 1)
        if progress:
            progress(position + 1, length)
    return tokens


def _drawn(logits: Tensor, generator: torch.Generator) -> Tensor:
    """Samples a token for each row. `torch.multinomial` would draw a number for every token."""
    shares = logits.float().softmax(-1).cumsum(-1)
    points = torch.rand(len(logits), 1, generator=generator) * shares[:, -1:]
    return torch.searchsorted(shares, points).clamp(max=logits.shape[-1] - 1)


def _openings(
    model: Any, tokenizer: Any, generator: torch.Generator, count: int
) -> list[list[int]]:
    if tokenizer is None:
        vocabulary = model.config.get_text_config().vocab_size
        return torch.randint(vocabulary, (count, 1), generator=generator).tolist()
    openings = [tokenizer(_OPENINGS[i % len(_OPENINGS)])["input_ids"] for i in range(count)]
    if tokenizer.chat_template:  # then some are conversations, in which it also asks
        for i, request in enumerate(["Explain", "Write", "What", "Can you"][: count // 3]):
            openings[i] = tokenizer.apply_chat_template(
                [{"role": "user", "content": request}], continue_final_message=True
            )["input_ids"]
    return openings


def with_own_answers(model: Any, sources: Tensor, context: int) -> dict[str, Tensor]:
    """Samples an answer for each source, with the end token suppressed.

    Returns:
        A batch for the whole encoder-decoder.
    """
    from vkq._models.adapters.decoder import cache_in, with_cache  # transformers is optional

    generator, ends = torch.Generator().manual_seed(0), model.generation_config.eos_token_id
    tokens = torch.full((len(sources), 1), start_token(model))
    state = {"encoder_outputs": model.get_encoder()(sources), "use_cache": True}
    while tokens.shape[1] < min(_ANSWER_TOKENS, context):
        outputs = model(decoder_input_ids=tokens[:, -1:], **state)
        state |= with_cache(model, cache_in(outputs))
        scores = outputs.logits[:, -1].float()
        scores[:, [] if ends is None else ends] = -torch.inf
        following = _drawn(scores, generator)
        tokens = torch.cat([tokens, following], 1)
    return {model.main_input_name: sources, "decoder_input_ids": tokens}
