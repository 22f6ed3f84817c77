"""Runs an exported file on the device, and the model in transformers, on the same inputs."""

import inspect
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from vkq._format import INPUT_NAMES, OUTPUT_NAMES
from vkq._inference.program import LoadedProgram
from vkq._models.adapters.vision_towers import tower_of

Pairs: TypeAlias = Iterator[tuple[Tensor, Tensor]]  # the file's result, and the model's

_CALLS = (5, 1, 8, 8, 1, 7, 2, 1)  # the tokens in each. They pass a window, and the ring for it.
_ORDINARY_TOKENS = (5, 200)  # the special ones lie outside


def answers(file: LoadedProgram, model: Any) -> Pairs:
    torch.manual_seed(1)
    return _BY_KIND[str(file.kind)](file, model)


def _tokens(model: Any, *shape: int) -> Tensor:
    first, end = _ORDINARY_TOKENS
    vocabulary = getattr(model.config.get_text_config(), "vocab_size", end)
    return torch.randint(first, min(end, vocabulary), shape)


def _in_calls(decode: Callable[[Tensor], Tensor]) -> Tensor:
    """`decode` gives the logits at some positions."""
    calls = pairwise(accumulate(_CALLS, initial=0))
    return torch.cat([decode(torch.arange(*each)).clone() for each in calls], 1)


def _decoder(file: LoadedProgram, model: Any) -> Pairs:
    def converse() -> tuple[Tensor, Tensor]:
        tokens = _tokens(model, 1, sum(_CALLS))
        logits = _in_calls(lambda at: file.call("forward", tokens[:, at], at)[0])
        return logits, model(tokens, use_cache=False).logits

    yield converse()
    yield converse()  # which finds the first one's state


def _vision_language(file: LoadedProgram, model: Any) -> Pairs:
    yield from _decoder(file, model)
    pixels = torch.randn(file.input_sizes("vision_encoder")[0])
    before, after = _tokens(model, 1, 3), _tokens(model, 1, 4)
    calls = ("token_embedding", before), ("vision_encoder", pixels), ("token_embedding", after)
    position = 0
    for method, given in calls:
        embeddings = file.call(method, given)[0].clone()
        at = position + torch.arange(embeddings.shape[1])
        logits, position = file.call("text_decoder", embeddings, at)[0], int(at[-1]) + 1
    image_token = model.config.image_token_id
    image = torch.full([1, file.output_sizes("vision_encoder")[0][1]], image_token)
    tokens = torch.cat([before, image, after], 1)
    names = {"token_type_ids", "mm_token_type_ids"} & inspect.signature(
        model.forward
    ).parameters.keys()
    types = dict.fromkeys(names, (tokens == image_token).long())
    own = model(input_ids=tokens, **types, **tower_of(model, pixels).own_inputs(pixels))
    yield logits, own.logits[:, -after.shape[1] :]


def _encoder_decoder(file: LoadedProgram, model: Any) -> Pairs:
    name, tokens = model.main_input_name, _tokens(model, 1, sum(_CALLS))
    largest = file.input_sizes("encoder")[0]
    source = _tokens(model, 1, 11) if name == "input_ids" else torch.randn(largest)
    encoded = file.call("encoder", source)[0].clone()
    logits = _in_calls(lambda at: file.call("text_decoder", tokens[:, at], encoded, at)[0])
    yield logits, model(**{name: source}, decoder_input_ids=tokens, use_cache=False).logits


def _text_encoder(file: LoadedProgram, model: Any) -> Pairs:
    batch, longest = file.input_sizes("forward")[0]
    is_an_image = file.task == "image-classification"
    for rows, length in ((1, longest if is_an_image else 7), (batch, longest)):
        tokens = _tokens(model, rows, length)
        mask = torch.ones_like(tokens)
        mask[1:, -5:] = 0
        if (end := getattr(model.config, "eos_token_id", None)) is not None:
            tokens[torch.arange(rows), mask.sum(1) - 1] = end
        tokens[mask == 0] = getattr(model.config, "pad_token_id", None) or 0
        inputs = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": mask * 0}
        given = {name: inputs[name] for name in file.constants[INPUT_NAMES]}
        for actual, expected in _named_results(file, model(**given), *given.values()):
            is_by_token = expected.shape[:2] == mask.shape
            yield (actual[mask == 1], expected[mask == 1]) if is_by_token else (actual, expected)


def _named_results(file: LoadedProgram, outputs: Any, *inputs: Tensor) -> Pairs:
    names = dict.fromkeys(file.constants[OUTPUT_NAMES])
    expected = tree_leaves([outputs[name] for name in names])
    return zip(file.call("forward", *inputs), expected, strict=True)


def _image_or_audio(file: LoadedProgram, model: Any) -> Pairs:
    given = torch.randn(file.input_sizes("forward")[0])
    return _named_results(file, model(given), given)


def _dual_encoder(file: LoadedProgram, model: Any) -> Pairs:
    tokens, pixels = _tokens(model, 1, 9), torch.randn(file.input_sizes("vision_encoder")[0])
    mask = torch.ones_like(tokens)
    own = model(input_ids=tokens, attention_mask=mask, pixel_values=pixels)
    text, image = file.call("text_encoder", tokens, mask)[0], file.call("vision_encoder", pixels)[0]
    yield text / text.norm(), own.text_embeds
    yield image / image.norm(), own.image_embeds


_BY_KIND: dict[str, Callable[[LoadedProgram, Any], Pairs]] = {
    "decoder": _decoder,
    "vision_language": _vision_language,
    "encoder_decoder": _encoder_decoder,
    "text_encoder": _text_encoder,
    "image": _image_or_audio,
    "audio": _image_or_audio,
    "dual_encoder": _dual_encoder,
}
