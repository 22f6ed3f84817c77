"""Turns texts or images into vectors, as sentence-transformers or the model's own towers do."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from vkq._format import (
    DEFAULT_PROMPT_NAME,
    EMBEDDING,
    LOWERCASES,
    OUTPUT_NAMES,
    PROMPT_NAMES,
    PROMPTS,
)
from vkq._inference.prompts import as_image

TEXT_ENCODERS = ("text_encoder", "sentence_encoder")


def embed_all(host: Any, inputs: Sequence[Any], truncate: bool, prompt_name: str | None) -> Tensor:
    """Returns a row for each input."""
    program = host.program
    prompt = _prompt(program, prompt_name)
    if program.kind == "dual_encoder":
        return torch.cat([_by_tower(host, each, truncate) for each in inputs])
    if "last_hidden_state" not in program.constants.get(OUTPUT_NAMES, []):
        raise ValueError(f"{program.path}: gives no embedding. Its task is {program.task}")
    if program.kind == "image":
        return torch.cat([_of_image(host, each) for each in inputs])
    if program.kind not in TEXT_ENCODERS:
        raise ValueError(f"{program.path}: takes neither texts nor images")
    if not all(isinstance(each, str) for each in inputs):
        raise TypeError("a text encoder embeds only texts")
    texts = [prompt + each for each in inputs]
    if program.constant(LOWERCASES):
        texts = [each.lower() for each in texts]
    return _of_texts(host, texts, truncate)


def _prompt(program: Any, name: str | None) -> str:
    """Returns what goes before each text."""
    name = program.constant(DEFAULT_PROMPT_NAME) if name is None else name
    if name is None:
        return ""
    names = program.constants.get(PROMPT_NAMES, [])
    if name not in names:
        known = ", ".join(names) or "none"
        raise ValueError(f"{program.path}: has no prompt named {name!r}. It has {known}")
    return str(program.constants[PROMPTS][names.index(name)])


def _of_texts(host: Any, texts: list[str], truncate: bool) -> Tensor:
    tokenizer, vectors = host.companions.tokenizer, []
    most_texts, most_tokens = host.program.input_sizes("forward")[0]
    most_tokens = min(most_tokens, tokenizer.model_max_length)
    size = 1 if tokenizer.pad_token is None else most_texts
    for first in range(0, len(texts), size):
        encoded = tokenizer(
            texts[first : first + size],
            padding=size > 1,
            return_attention_mask=True,
            return_tensors="pt",
            **_truncation(truncate, most_tokens),
        )
        outputs = host(**encoded)
        if EMBEDDING in outputs:
            vectors += outputs[EMBEDDING].unbind()
        else:
            rows = zip(outputs.last_hidden_state, encoded["attention_mask"].bool(), strict=True)
            vectors += [states[mask].mean(0) for states, mask in rows]
    return torch.stack(vectors)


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
