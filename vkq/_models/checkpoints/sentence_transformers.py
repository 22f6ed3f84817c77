"""Reads how sentence-transformers makes an embedding of a model's hidden states."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vkq._files.side_files import SideFiles, read_json, read_json_list
from vkq._format import EMBEDDING

_MODULES, _SETTINGS = "modules.json", "config_sentence_transformers.json"
_AFTER_POOLING = ("Dense", "Dropout", "LayerNorm", "Normalize")
# With these, the library loads or calls the model in another way than vkq does.
_UNSUPPORTED_SETTINGS = (
    *("model_args", "config_args", "tokenizer_args", "query_expansion"),
    *("model_kwargs", "config_kwargs", "processor_kwargs", "processing_kwargs"),
)


@dataclass(frozen=True)
class Embedder:
    """What a folder of sentence-transformers adds to its transformer."""

    modules: list[Any]  # the library's own, from pooling on
    width: int | None  # to which the embedding is cut
    prompts: dict[str, str]  # what goes before a text, by names such as "query"
    default_prompt_name: str | None
    lowercases: bool
    max_tokens: int | None  # to which the library cuts a text


def load_embedder(files: SideFiles) -> Embedder | None:
    """Returns None for a folder that holds only a transformer.

    Raises:
        ValueError: Names a module or a setting that vkq does not apply, or a damaged one.
    """
    entries = read_json_list(files.folder / _MODULES) if files.matching([_MODULES]) else []
    if list(map(_class_name, entries)) in ([], ["Transformer"]):
        return None
    _check_order(files.folder / _MODULES, entries)
    settings = _settings(files, _SETTINGS)
    transformer = _settings(files, "sentence_*_config.json")
    embedder = Embedder(
        modules=[_load_module(files, each) for each in entries[1:]],
        width=settings.get("truncate_dim"),
        prompts=settings.get("prompts") or {},
        default_prompt_name=settings.get("default_prompt_name"),
        lowercases=bool(transformer.get("do_lower_case")),
        max_tokens=transformer.get("max_seq_length"),
    )
    _check_prompts(files.folder / _SETTINGS, embedder)
    return embedder


def _class_name(entry: dict[str, Any]) -> str:
    """Returns the bare name of one of the library's classes, and the full name of any other."""
    name = str(entry.get("type"))
    return name.rpartition(".")[2] if name.startswith("sentence_transformers.") else name


def _check_order(path: Path, entries: list[dict[str, Any]]) -> None:
    names = list(map(_class_name, entries))
    if names[:2] != ["Transformer", "Pooling"] or not set(names[2:]) <= set(_AFTER_POOLING):
        raise ValueError(
            f"{path}: its modules are {', '.join(names)}. vkq exports a Transformer, then Pooling, "
            f"then any of {', '.join(_AFTER_POOLING)}"
        )


def _settings(files: SideFiles, pattern: str) -> dict[str, Any]:
    if not (paths := files.matching([pattern])):
        return {}
    settings = read_json(paths[0])
    for name in _UNSUPPORTED_SETTINGS:
        if settings.get(name):
            raise ValueError(f"{paths[0]}: vkq does not apply its {name}")
    if "message" in (settings.get("modality_config") or {}):
        raise ValueError(f"{paths[0]}: vkq does not put an embedder's texts in a chat template")
    return settings


def _load_module(files: SideFiles, entry: dict[str, Any]) -> Any:
    from sentence_transformers.sentence_transformer import modules  # takes seconds to import

    name, subfolder = _class_name(entry), str(entry.get("path", ""))
    path = files.folder / subfolder
    try:
        module = getattr(modules, name).load(
            str(files.readable), subfolder=subfolder, local_files_only=True
        )
    except Exception as error:  # a wrong value in a file can raise anything
        raise ValueError(f"{path}: cannot be loaded as a {name} module: {error}") from error
    for end in ("module_input_name", "module_output_name"):
        if getattr(module, end, EMBEDDING) != EMBEDDING:
            raise ValueError(f"{path}: its {end} is {getattr(module, end)}, not {EMBEDDING}")
    # The library takes tanh in place of an activation that it does not trust.
    activation = _settings(files, f"{subfolder}/config.json").get("activation_function", "torch.")
    if not activation.startswith("torch."):
        raise ValueError(f"{path}: its activation, {activation}, is not PyTorch's")
    return module.float().eval()


def _check_prompts(path: Path, embedder: Embedder) -> None:
    prompts, default = embedder.prompts, embedder.default_prompt_name
    if not (isinstance(prompts, dict) and all(isinstance(p, str) for p in prompts.values())):
        raise ValueError(f"{path}: its prompts must be texts, by their names")
    if default is not None and default not in prompts:
        raise ValueError(f"{path}: has no prompt named {default}, which is its default")
    if any(prompts.values()) and not embedder.modules[0].include_prompt:
        raise ValueError(f"{path}: vkq cannot leave prompts out of the pooling (include_prompt)")
