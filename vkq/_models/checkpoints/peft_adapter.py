"""Merges an adapter of PEFT, such as a LoRA, into the float weights of its base."""

from collections import Counter
from pathlib import Path
from typing import Any

import torch

from vkq._files.side_files import (
    ADAPTER_CONFIG,
    CHAT_TEMPLATES,
    TOKENIZER_FILES,
    SideFiles,
    linked_folder,
    read_json,
    unreadable,
)
from vkq._format.tasks import FEATURE_EXTRACTION
from vkq._models.checkpoints.weight_files import check_weight_file, has_weights

# The task of each `task_type` that has another head than its base may have.
_TASKS = {
    "SEQ_CLS": "text-classification",
    "TOKEN_CLS": "token-classification",
    "QUESTION_ANS": "question-answering",
    "FEATURE_EXTRACTION": FEATURE_EXTRACTION,
}
_WEIGHT_FILES = ("adapter_model.safetensors", "adapter_model.bin")
_PREFIX = "base_model.model."  # of every name in those


class Adapter:
    """A folder that PEFT saved.

    Raises:
        ValueError: The adapter is damaged, or is of a kind that cannot be merged.
    """

    def __init__(self, files: SideFiles) -> None:
        import peft  # takes seconds to import

        self._files, self._folder = files, files.folder
        path = self._folder / ADAPTER_CONFIG
        refuse_beside_a_model(files)
        settings = read_json(path)
        try:
            self._config = peft.PeftConfig.from_pretrained(str(files.readable))
        except Exception as error:  # a wrong value in a file can raise anything
            raise unreadable([path], "an adapter's configuration", error) from error
        if self._config.is_prompt_learning:
            raise ValueError(f"{path}: {settings['peft_type']} cannot be merged into weights")
        self.base: str = settings.get("base_model_name_or_path", "")
        if not (isinstance(self.base, str) and self.base):
            raise ValueError(f"{path}: has no base_model_name_or_path")
        if settings.get("revision") not in (None, "main") and not Path(self.base).exists():
            raise ValueError(
                f"{path}: its base is revision {settings['revision']} of {self.base}. "
                "Download that, and give its folder as base_model_name_or_path"
            )
        self.task = _TASKS.get(settings.get("task_type", ""))

        if not (weight_files := files.matching(_WEIGHT_FILES)):
            raise ValueError(f"{self._folder}: has no {_WEIGHT_FILES[0]}")
        check_weight_file(weight_files[0])
        names = peft.load_peft_weights(str(files.readable), device="cpu")
        # Those that it holds whole, such as a new head's, take the place of the base's.
        self.weight_names = {n.removeprefix(_PREFIX).replace(".base_layer.", ".") for n in names}

    def files_over(self, base: SideFiles) -> SideFiles:
        """Returns the base's side files, with the adapter's own in their place."""
        has_tokenizer = self._files.matching(TOKENIZER_FILES)
        replaced = base.matching([*TOKENIZER_FILES, *CHAT_TEMPLATES]) if has_tokenizer else []
        kept = [path for path in base.folder.iterdir() if path not in replaced]
        own = [path for path in self._folder.iterdir() if path.name != ADAPTER_CONFIG]
        return SideFiles(linked_folder([*kept, *own]))

    def merged_into(self, model: Any) -> Any:
        import peft

        try:
            adapted = peft.get_peft_model(model, self._config)
            loading = adapted.load_adapter(str(self._files.readable), "default", torch_device="cpu")
            for names, fault in [(loading.missing_keys, "lacks"), (loading.unexpected_keys, "has")]:
                if names:
                    raise ValueError(f"it {fault} {names[0].removeprefix(_PREFIX)}")
            _untie_adapted_layers(model)
            return adapted.merge_and_unload(safe_merge=True)
        except Exception as error:  # each of PEFT's methods has errors of its own
            cause = " ".join(str(error).split())[:300]
            if "size mismatch" in cause:
                cause += " If its labels or its vocabulary differ, save its config.json beside it"
            raise ValueError(f"{self._folder}: does not merge into {self.base}: {cause}") from error


def refuse_beside_a_model(files: SideFiles) -> None:
    if files.matching([ADAPTER_CONFIG]) and has_weights(files.folder):
        raise ValueError(
            f"{files.folder}: holds both a model and an adapter, which may be merged into it "
            "already. Move one of them to a folder of its own"
        )


def _untie_adapted_layers(model: Any) -> None:
    """A merge into a head that is tied to the embedding would change both."""
    from peft.tuners.tuners_utils import BaseTunerLayer

    layers = [each.get_base_layer() for each in model.modules() if isinstance(each, BaseTunerLayer)]
    uses = Counter(id(own) for each in model.modules() for own in each.parameters(recurse=False))
    for layer in layers:
        if uses[id(getattr(layer, "weight", None))] > 1:
            layer.weight = torch.nn.Parameter(layer.weight.detach().clone())
            model.config.tie_word_embeddings = False
