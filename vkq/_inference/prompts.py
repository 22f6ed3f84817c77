"""Turns a caller's prompt into the inputs of transformers' `generate`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import torch
from PIL import Image

from vkq._files.image import read_image

Messages: TypeAlias = list[Mapping[str, Any]]


def as_image(given: object) -> Image.Image:
    if isinstance(given, Image.Image):
        return given.convert("RGB")
    if isinstance(given, str | os.PathLike):
        return read_image(Path(given))
    raise TypeError(f"an image must be a path or a PIL image, not of type {type(given).__name__}")


def inputs_for(
    host: Any, prompt: Any, system: str | None, raw: bool, image: Any, template: dict[str, Any]
) -> dict[str, Any]:
    """Returns the inputs for a text, a chat's messages, or the image of a model such as TrOCR.

    `template` has further keywords for the chat template.
    """
    if image is not None and host.program.kind != "vision_language":
        raise ValueError("`image` does not apply: it is for a vision-language model")
    if host.main_input_name == "pixel_values":
        pixels = host.companions.image_processor(as_image(prompt), return_tensors="pt")
        return {"pixel_values": pixels["pixel_values"].float()}

    processor = host.companions.processor if host.program.kind == "vision_language" else None
    if image is not None and processor is None:
        raise host.companions.missing("image processor")
    tokenizer = host.companions.tokenizer
    has_roles = bool((processor or tokenizer).chat_template) and not raw
    if system and (not has_roles or host.config.is_encoder_decoder):
        raise ValueError("`system` needs the model's chat template")
    messages = _as_messages(prompt, system)
    if host.config.is_encoder_decoder:
        return _with_mask(tokenizer(messages[-1]["content"], verbose=False)["input_ids"])
    chat = {"is_in_a_chat": any(each["role"] == "assistant" for each in messages)}
    if processor is not None:
        return _with_image(processor, messages, template if has_roles else None, image) | chat
    if has_roles:
        encoded = tokenizer.apply_chat_template(
            messages, **{"add_generation_prompt": True} | template
        )
    else:
        encoded = tokenizer("".join(each["content"] for each in messages), verbose=False)
    return _with_mask(encoded["input_ids"]) | chat


def _as_messages(prompt: object, system: str | None) -> Messages:
    given = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    if not isinstance(given, Sequence) or not all(map(_is_message, given)):
        raise TypeError(
            'a prompt must be a text, or a list of messages such as {"role": "user", '
            '"content": "Hello"}'
        )
    if not given or not given[-1]["content"]:
        raise ValueError("the prompt is empty")
    return [*([{"role": "system", "content": system}] if system else []), *given]


def _is_message(item: object) -> bool:
    return isinstance(item, Mapping) and "role" in item and isinstance(item.get("content"), str)


def _with_image(
    processor: Any, messages: Messages, template: dict[str, Any] | None, image: Any
) -> dict[str, Any]:
    """The image, if there is one, goes before the user's first message."""
    images = None if image is None else [as_image(image)]
    if template is not None:
        turns: list[Any] = [
            {"role": each["role"], "content": [{"type": "text", "text": each["content"]}]}
            for each in messages
        ]
        if images:
            first = next((each for each in turns if each["role"] == "user"), turns[0])
            first["content"].insert(0, {"type": "image"})
        text = processor.apply_chat_template(turns, **{"add_generation_prompt": True} | template)
    else:
        text = (processor.image_token if images else "") + "".join(m["content"] for m in messages)
    first_token = processor.tokenizer.bos_token
    has_first = bool(first_token) and text.startswith(first_token)  # from the template
    encoded = processor(
        text=text, images=images, add_special_tokens=not has_first, return_tensors="pt"
    )
    pixels = {"pixel_values": encoded["pixel_values"]} if images else {}
    return _with_mask(encoded["input_ids"][0].tolist()) | pixels


def _with_mask(tokens: list[int]) -> dict[str, Any]:
    """Without a mask, transformers would take each padding token of the text for padding."""
    if not tokens:
        raise ValueError("the prompt has no tokens")
    input_ids = torch.tensor([tokens])
    return {"input_ids": input_ids, "attention_mask": torch.ones_like(input_ids)}
