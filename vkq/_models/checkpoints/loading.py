"""Loads a model by name, from a folder or from a GGUF file."""

import inspect
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from vkq._errors import unsupported_release
from vkq._experts import has_own_form_of_experts, replace_experts
from vkq._files.side_files import ADAPTER_CONFIG, CONFIG, SideFiles, unreadable
from vkq._format.tasks import FEATURE_EXTRACTION
from vkq._models.checkpoints.finding import find_folder
from vkq._models.checkpoints.heads import class_for
from vkq._models.checkpoints.peft_adapter import Adapter, refuse_beside_a_model
from vkq._models.checkpoints.processors import (
    load_config,
    load_generation_config,
    load_image_processor,
)
from vkq._models.checkpoints.quantization_settings import quantization_settings
from vkq._models.checkpoints.quantized_folder import QuantizedFolder
from vkq._models.checkpoints.sentence_transformers import Embedder, load_embedder
from vkq._models.checkpoints.timm_models import TimmClassifier, replace_timm_backbone
from vkq._models.checkpoints.tokenizer import load_tokenizer
from vkq._models.checkpoints.weight_files import check_weight_files
from vkq._progress import stage
from vkq._quantize.conv1d import replace_conv1d

# Only training reads these, of a batch norm and of wav2vec2, so a checkpoint may lack them.
_OF_TRAINING = ("num_batches_tracked", "masked_spec_embed")
_USUAL_INPUTS = ("input_ids", "pixel_values")


@dataclass
class Checkpoint:
    name: str
    files: SideFiles
    model: Any
    unused_weights: list[str] = field(default_factory=list)  # that the model lacks
    embedder: Embedder | None = None  # if sentence-transformers saved it
    timm: TimmClassifier | None = None
    gguf: Path | None = None  # the file that has the vocabulary, if one has

    @property
    def is_quantized(self) -> bool:
        return getattr(self.model.config, "quantization_config", None) is not None

    @cached_property
    def tokenizer(self) -> Any | None:
        has_none = Path(self.name).is_file() and self.gguf is None
        return None if has_none else load_tokenizer(self.files, self.gguf)

    @cached_property
    def image_processor(self) -> Any | None:
        return self.timm.image_processor if self.timm else load_image_processor(self.files)


@dataclass
class _Weights:
    """Where a model's weights are, and what they need. For an adapter, they are its base's."""

    name: str
    files: SideFiles
    adapter: Adapter | None = None
    key_mapping: dict[str, str] | None = None


def load_checkpoint(name: str, task: str | None = None) -> Checkpoint:
    """Loads the model in eval mode, with fp32 weights or with the codes that it has.

    Args:
        task: Picks the head. By default it is the one that the checkpoint names.

    Raises:
        ValueError: Names a file of the checkpoint that is damaged.
    """
    files = SideFiles(find_folder(name))
    with stage(f"loading {name}"):
        if Path(name).is_file():
            return _load_gguf(name, files)
        if not files.matching([ADAPTER_CONFIG]):
            return _load_folder(name, files, _Weights(name, files), task)
        adapter = Adapter(files)
        base = _Weights(adapter.base, SideFiles(find_folder(adapter.base)), adapter)
        refuse_beside_a_model(base.files)
        return _load_folder(name, adapter.files_over(base.files), base, task or adapter.task)


def _load_folder(name: str, files: SideFiles, weights: _Weights, task: str | None) -> Checkpoint:
    timm = TimmClassifier.find(files)
    config = timm.config if timm else load_config(files)
    if config is None:
        advice = "; name one of its .gguf files" if files.matching(["*.gguf"]) else ""
        raise ValueError(f"{weights.name}: the folder has no config.json{advice}")
    weights.key_mapping = timm.key_mapping if timm else replace_timm_backbone(config)
    generation_config = load_generation_config(files)
    embedder = load_embedder(files) if task in (None, FEATURE_EXTRACTION) else None
    task = FEATURE_EXTRACTION if embedder else task
    model_class = class_for(config, task)
    try:
        model, unused = _load_weights(weights, model_class, config)
    except Exception as error:  # transformers' errors name no file
        check_weight_files(weights.files.folder)
        if isinstance(error, KeyError):  # such as a misspelt activation
            raise unreadable(files.matching([CONFIG]), "a model's configuration", error) from error
        raise
    # transformers reads these only if it also reads the weights.
    if generation_config is not None and model.can_generate():
        model.generation_config = generation_config
    if task is not None:  # which asks to leave out the heads of other tasks
        unused = _in_body(unused, model)
    model.config.architectures = [type(model).__name__]
    return Checkpoint(name, files, model, unused, embedder, timm)


def _load_weights(weights: _Weights, model_class: Any, config: Any) -> tuple[Any, list[str]]:
    """Returns the model, and the names of the weights that it has no use for."""
    name, files, adapter = weights.name, weights.files, weights.adapter
    settings = quantization_settings(files.folder, config)
    if adapter and settings:
        raise ValueError(f"{name}: is quantized, and an adapter merges only into float weights")
    if settings is None or settings.get("quant_method") == "torchao":
        model, loading = model_class.from_pretrained(
            str(files.readable) if Path(name).exists() else name,
            config=config,
            dtype=torch.float32,
            output_loading_info=True,
            ignore_mismatched_sizes=adapter is not None,  # it may have a head for other labels
            key_mapping=weights.key_mapping,
        )
        if adapter:
            absent = {*loading["missing_keys"], *(each[0] for each in loading["mismatched_keys"])}
            loading["missing_keys"] = absent - adapter.weight_names
            model = adapter.merged_into(model)
        model = _checked(name, model, loading)
    else:
        folder = QuantizedFolder.read(name, settings)
        model, loading = folder.load_floats(model_class, config)
        folder.restore_codes(_checked(name, model, loading))
        # A model that was decoded and saved again may still have its quantizer's file beside it.
        model.config.quantization_config = settings if folder.layers else None
    unused = (key for key in loading["unexpected_keys"] if not key.endswith(_OF_TRAINING))
    return model, sorted(unused)


def _in_body(names: list[str], model: Any) -> list[str]:
    """Returns the names of the weights that belong to the base model, and not to a head."""
    parts = {name for name, _ in model.base_model.named_children()}
    prefix = f"{model.base_model_prefix}."
    return [name for name in names if name.removeprefix(prefix).partition(".")[0] in parts]


def _load_gguf(name: str, files: SideFiles) -> Checkpoint:
    # Only this needs the gguf package.
    from vkq._models.checkpoints import gguf_file, gguf_parts

    with gguf_parts.as_one_file(Path(name)) as path:
        file = gguf_file.GgufFile(path)
        model = _checked(name, *file.load_decoded())
        gguf_file.restore_codes(model, file.quantized)
    model.config.quantization_config = {"quant_method": "gguf"} if file.quantized else None
    first = gguf_parts.parts_of(Path(name))[0]
    return Checkpoint(name, files, model, gguf=first if file.has_vocabulary else None)


def _checked(name: str, model: Any, loading: dict[str, Any]) -> Any:
    missing = sorted(key for key in loading["missing_keys"] if not key.endswith(_OF_TRAINING))
    if missing and all(key.startswith("pooler.") for key in missing):
        model.pooler = None  # many encoders are saved without it
    elif missing:
        has_body = not _in_body(missing, model) and model.base_model is not model
        advice = ". For a model with another head, or with none, give its `task`"
        raise ValueError(
            f"{name}: the checkpoint lacks {len(missing)} weights, such as {missing[0]}"
            + (advice if has_body else "")
        )
    if model.main_input_name == "inputs":  # Perceiver's, whose heads also take the usual name
        keywords = inspect.signature(model.forward).parameters
        model.main_input_name = next((n for n in _USUAL_INPUTS if n in keywords), "inputs")
    replace_conv1d(model)
    _replace_experts(model.eval())
    return model.eval()


def _replace_experts(model: Any) -> None:
    """Where vkq also rewrites a family's routing, it compares the model before and after."""
    if not has_own_form_of_experts(model):
        replace_experts(model)
        return
    tokens = torch.arange(1, 9)[None]
    before = model(tokens, use_cache=False)[0]
    replace_experts(model)
    error = (model(tokens, use_cache=False)[0] - before).norm()
    if not error <= 1e-3 * before.norm():  # so that NaN fails too
        raise unsupported_release("transformers", f"the experts of {type(model).__name__} differ")
