"""Turns texts or images into vectors, as sentence-transformers or the model's own towers do."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from vkq._format import OUTPUT_NAMES, POOLING
from vkq._inference.prompts import as_image

# Each takes the hidden states of one text, as [tokens, width].
_POOLINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "mean": lambda states: states.mean(0),
    "cls": lambda states: states[0],
    "lasttoken": lambda states: states[-1],
    "max": lambda states: states.amax(0),
    "mean_sqrt_len_tokens": lambda states: states.sum(0) / len(states) ** 0.5,
}


def embed_all(host: Any, inputs: Sequence[Any], truncate: bool) -> Tensor:
    """Returns a row for each input."""
    program = host.program
    if program.kind == "dual_encoder":
        return torch.cat([_by_tower(host, each, truncate) for each in inputs])
    if "last_hidden_state" not in program.constants.get(OUTPUT_NAMES, []):
        raise ValueError(f"{program.path}: gives no embedding. Its task is {program.task}")
    if program.kind == "image":
        return torch.cat([_of_image(host, each) for each in inputs])
    if program.kind != "text_encoder":
        raise ValueError(f"{program.path}: takes neither texts nor images")
    return _of_texts(host, inputs, truncate)


def _of_texts(host: Any, texts: Sequence[Any], truncate: bool) -> Tensor:
    steps = host.program.constants[POOLING]
    if unknown := [each for each in steps if each not in (*_POOLINGS, "lowercase", "Normalize")]:
        raise ValueError(
            f"{host.program.path}: its embedding needs {unknown[0]} of sentence-transformers, "
            "which vkq does not apply"
        )
    if not all(isinstance(each, str) for each in texts):
        raise TypeError("a text encoder embeds only texts")
    texts = [each.lower() for each in texts] if "lowercase" in steps else texts
    pool = next((_POOLINGS[each] for each in steps if each in _POOLINGS), _POOLINGS["mean"])
    tokenizer, vectors = host.companions.tokenizer, []
    most_texts, most_tokens = host.program.input_sizes("forward")[0]
    size = 1 if tokenizer.pad_token is None else most_texts
    for first in range(0, len(texts), size):
        encoded = tokenizer(
            list(texts[first : first + size]),
            padding=size > 1,
            return_attention_mask=True,
            return_tensors="pt",
            **_truncation(truncate, most_tokens),
        )
        rows = zip(host(**encoded).last_hidden_state, encoded["attention_mask"].bool(), strict=True)
        vectors += [pool(states[mask]) for states, mask in rows]
    return normalize(torch.stack(vectors)) if "Normalize" in steps else torch.stack(vectors)


def _truncation(truncate: bool, most_tokens: int) -> dict[str, Any]:
    return {"truncation": True, "max_length": most_tokens} if truncate else {"verbose": False}


def _pixels(host: Any, image: object) -> Any:
    return host.companions.image_processor(as_image(image), return_tensors="pt")["pixel_values"]


def _of_image(host: Any, image: object) -> Any:
    outputs = host(pixel_values=_pixels(host, image))
    if "pooler_output" in outputs:
        return outputs.pooler_output.flatten(1)
    states = outputs.last_hidden_state  # of patches, or channels of a feature map
    return states.mean(1) if states.dim() == 3 else states.flatten(2).mean(2)


def _by_tower(host: Any, given: object, truncate: bool) -> Tensor:
    if not isinstance(given, str):
        return normalize(host.image_features(_pixels(host, given)))
    most_tokens = host.program.input_sizes("text_encoder")[0][1]
    settings = _truncation(truncate, most_tokens)
    if "siglip" in host.config.model_type:  # it reads the last position, so it needs them all
        length = host.config.text_config.max_position_embeddings
        settings |= {"padding": "max_length", "max_length": length}
    encoded = host.companions.tokenizer(given, return_tensors="pt", **settings)
    return normalize(host.text_features(encoded["input_ids"], encoded.get("attention_mask")))
