"""Models that transformers' pipelines take for its own, and whose `forward` runs a .pte."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.utils import ModelOutput

from vkq._errors import check_length
from vkq._format import INPUT_NAMES, OUTPUT_NAMES
from vkq._inference.companions import Companions
from vkq._inference.program import LoadedProgram


class DeviceModel(PreTrainedModel):
    """It has no parameters, and its inputs and results lie on the host."""

    device, dtype = torch.device("cpu"), torch.float32

    def __init__(self, program: LoadedProgram, companions: Companions) -> None:
        super().__init__(PreTrainedConfig())
        # Afterwards, or transformers would look for the layers that the configuration asks for.
        self.config = companions.config or PreTrainedConfig()
        self.program, self.companions = program, companions
        self.main_input_name = program.main_input

    def forget(self) -> None:
        """Says that the device's state is no longer what this model has left there."""

    def run(self, method: str, *inputs: Tensor) -> list[Tensor]:
        """Runs a method on a batch of any size, in as many calls as it takes."""
        most_rows, most_columns = self.program.input_sizes(method)[0][:2]
        if not inputs[0].is_floating_point():
            check_length(inputs[0].shape[1], most_columns, "max_tokens")
        batches = zip(*(each.split(most_rows) for each in inputs), strict=True)
        results = [self.program.call(method, *batch) for batch in batches]
        return [torch.cat(parts) for parts in zip(*results, strict=True)]


class OneCallModel(DeviceModel):
    """Any model whose file has one `forward`, and records the names of its inputs and results."""

    def forward(self, **given: Any) -> Any:
        names = self.program.constants[INPUT_NAMES]
        first = given[names[0]]
        for name in ("attention_mask", "pixel_mask"):
            mask = None if name in names else given.get(name)
            if mask is not None and len(mask) > 1 and not mask.all():
                raise ValueError("the file takes no padded batch: give it one input at a time")
        inputs = [given[name] if name in given else _default(name, first) for name in names]
        by_name = defaultdict(list)
        results = self.run("forward", *inputs)
        for name, result in zip(self.program.constants[OUTPUT_NAMES], results, strict=True):
            by_name[name].append(result)
        # A name that stands more than once is a tuple, such as `hidden_states`.
        return ModelOutput({n: r[0] if len(r) == 1 else tuple(r) for n, r in by_name.items()})


class DualEncoderModel(DeviceModel):
    def text_features(self, input_ids: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        return self.run("text_encoder", input_ids, mask)[0]

    def image_features(self, pixel_values: Tensor) -> Tensor:
        return self.run("vision_encoder", pixel_values)[0]

    def forward(
        self,
        input_ids: Tensor,
        pixel_values: Tensor,
        attention_mask: Tensor | None = None,
        **_: Any,
    ) -> Any:
        texts = normalize(self.text_features(input_ids, attention_mask))
        cosines = normalize(self.image_features(pixel_values)) @ texts.T
        if (scale := self.program.constant("get_logit_scale")) is None:
            raise ValueError(f"{self.program.path}: has no logit scale, so it can only embed")
        logits = cosines * scale + self.program.constant("get_logit_bias")
        return ModelOutput(logits_per_image=logits, logits_per_text=logits.T)


def _default(name: str, tokens: Tensor) -> Tensor:
    """Returns an input that some tokenizers leave out."""
    return torch.full_like(tokens, int(name == "attention_mask"))
