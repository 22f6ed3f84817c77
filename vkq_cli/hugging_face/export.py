"""Quantizes and exports a language model, a text encoder or an image model from transformers."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import torch
import transformers
from torch.export import Dim, ExportedProgram
from torch.utils._pytree import tree_leaves
from transformers.pytorch_utils import Conv1D

from vkq import recipes
from vkq_cli.images import calibration_batches, image_files, preprocessor
from vkq_cli.output import CommandError, stage
from vkq_cli.sources import Call, refuse_flags

_OTHERWISE = "export it with torch.export, and give vkq the .pt2"


# These return plain lists. An ETRecord that names transformers' output classes needs them to load.
class _Encoder(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> list[torch.Tensor]:
        return tree_leaves(self.model(input_ids=input_ids, attention_mask=attention_mask))


class _ImageModel(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixel_values: torch.Tensor) -> list[torch.Tensor]:
        return tree_leaves(self.model(pixel_values))


def export_pretrained(options: Namespace) -> tuple[ExportedProgram, Call]:
    if (options.scheme == "int8") != bool(options.calibration):
        raise CommandError("--scheme int8 and --calibration IMAGES go together")
    files = image_files(options.calibration or [])
    model = _load(options.model)
    if model.main_input_name == "pixel_values":
        refuse_flags(options, ["max_tokens", "context"], "an image model")
        return _export_image_model(model, options, files)
    if model.main_input_name != "input_ids":
        raise CommandError(f"{options.model} takes neither tokens nor images: {_OTHERWISE}")
    if options.scheme == "int8":
        raise CommandError("static int8 is for image models; for text, use 8da8w or 8da4w")
    if model.can_generate():
        refuse_flags(options, ["max_batch"], "a language model")
        return _export_decoder(model, options)
    refuse_flags(options, ["context"], "a text encoder")
    return _export_encoder(model, options)


def _load(name: str) -> Any:
    if Path(name).is_dir() and not Path(name, "config.json").exists():
        raise CommandError(f"{name}: the folder has no config.json")
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    except OSError as error:
        cause = str(error).partition("\n")[0]
        message = f"{name}: no such file or folder, and no model on Hugging Face ({cause})"
        raise CommandError(cause if Path(name).is_dir() else message) from error
    if config.is_encoder_decoder:
        raise CommandError(f"{name} has an encoder and a decoder: {_OTHERWISE}")
    kind = getattr(transformers, (config.architectures or [""])[0], transformers.AutoModel)
    with stage(f"loading {name}"):
        model, loading = kind.from_pretrained(name, dtype=torch.float32, output_loading_info=True)
    missing = sorted(loading["missing_keys"])
    if missing and all(key.startswith("pooler.") for key in missing):
        model.pooler = None  # many encoders are saved without it
    elif missing:
        raise CommandError(
            f"{name}: the checkpoint lacks {len(missing)} weights, such as {missing[0]}"
        )
    _replace_conv1d(model)
    return model.eval()


def _replace_conv1d(model: torch.nn.Module) -> None:
    """GPT-2's linear layers are transposed, and torchao would leave them in float."""
    for name, layer in list(model.named_modules()):
        if isinstance(layer, Conv1D):
            linear = torch.nn.Linear(layer.nx, layer.nf, device="meta")
            linear.weight = torch.nn.Parameter(layer.weight.T.contiguous())
            linear.bias = layer.bias
            model.set_submodule(name, linear)


def _quantize(model: Any, options: Namespace) -> None:
    scheme = options.scheme or "8da4w"
    if scheme != "float":
        with stage(f"quantizing linear layers and embeddings to {scheme}"):
            recipes.quantize(model, scheme)


def _length(model: Any, given: int | None, default: int, flag: str) -> int:
    limit: int = getattr(model.config, "max_position_embeddings", None) or given or default
    for name, layer in model.named_modules():
        if name.endswith("position_embeddings") and getattr(layer, "padding_idx", None) is not None:
            limit -= layer.padding_idx + 1  # RoBERTa counts its positions from there
    if given is not None and given > limit:
        raise CommandError(f"{flag} is {given}, and the model has only {limit} positions")
    return given or min(default, limit)


def _batch(options: Namespace) -> tuple[int, dict[int, Any]]:
    """An example size, and the dynamic dimension. Export would fix a size that is traced at 1."""
    bound = options.max_batch or 1
    return (1, {}) if bound == 1 else (2, {0: Dim("batch", max=bound)})


def _tokens(model: Any, batch: int, length: int) -> torch.Tensor:
    vocabulary = len(model.get_input_embeddings().weight)
    return torch.randint(vocabulary, (batch, length), generator=torch.Generator().manual_seed(0))


def _export_decoder(model: Any, options: Namespace) -> tuple[ExportedProgram, Call]:
    context = _length(model, options.context, 2048, "--context")
    max_tokens = options.max_tokens or min(128, context - 1)
    if not 3 <= max_tokens < context:
        raise CommandError(f"--max-tokens must be at least 3 and below the context of {context}")
    tokens = _tokens(model, 1, min(max_tokens, 16))
    _quantize(model, options)
    with stage(f"exporting, for {max_tokens} tokens a call and a context of {context}"):
        program = recipes.export_decoder(model, context, max_tokens)
    return program, ((), {"input_ids": tokens, "cache_position": torch.arange(tokens.shape[1])})


def _export_encoder(model: Any, options: Namespace) -> tuple[ExportedProgram, Call]:
    max_tokens = _length(model, options.max_tokens, 128, "--max-tokens")
    batch, sizes = _batch(options)
    sizes |= {1: Dim("tokens", max=max_tokens)} if max_tokens > 2 else {}
    tokens = _tokens(model, batch, min(max_tokens, 16))
    inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
    model.config.use_cache = False
    _quantize(model, options)
    with stage(f"exporting, for up to {max_tokens} tokens"):
        shapes = dict.fromkeys(inputs, sizes)
        program = torch.export.export(_Encoder(model), (), inputs, dynamic_shapes=shapes)
    return program, ((), inputs)


def _export_image_model(
    model: Any, options: Namespace, files: list[Path]
) -> tuple[ExportedProgram, Call]:
    batch, sizes = _batch(options)
    shapes = (sizes,) if sizes else None
    prepare, example = preprocessor(options.model, model.config, required=bool(files))
    model, example = _ImageModel(model), example.repeat(batch, 1, 1, 1)
    if files:
        with stage(f"calibrating static int8 on {len(files)} images"):
            batches = [each.repeat(batch, 1, 1, 1) for each in calibration_batches(files, prepare)]
            model = recipes.quantize_static(model, batches, dynamic_shapes=shapes)
            example = batches[0]
    else:
        _quantize(model, options)
    with stage(f"exporting, for images of {list(example.shape[1:])}"):
        return torch.export.export(model, (example,), dynamic_shapes=shapes), ((example,), {})
