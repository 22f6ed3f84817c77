"""Models that transformers' `generate` drives, and whose `forward` runs a .pte's decoder.

The KV cache lies on the device, so transformers keeps none, and passes all the tokens at each step.
A `PrefixCache` finds those that are new. That also serves beams and batches, row after row.
"""

import copy
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationMixin, StoppingCriteria, StoppingCriteriaList
from transformers.modeling_outputs import BaseModelOutput, CausalLMOutput

from vkq._format import CANDIDATES
from vkq._inference.candidates import candidates_as_logits, candidates_suffice
from vkq._inference.companions import Companions
from vkq._inference.device_models import DeviceModel
from vkq._inference.prefix_cache import Decode, PrefixCache
from vkq._inference.program import LoadedProgram

_SAMPLING = ("temperature", "top_k", "top_p", "min_p", "typical_p")
_COLDEST = 1e-5  # below this temperature, sampling would overflow, and is greedy anyway


class DecoderModel(DeviceModel, GenerationMixin):
    def __init__(self, program: LoadedProgram, companions: Companions) -> None:
        super().__init__(program, companions)
        self.prefix = PrefixCache(program)
        self._method = "forward"  # for the answer that is under way
        self._method_with_prefix = self._method
        self.generation_config = self._generation_config()

    def _generation_config(self) -> Any:
        """Returns the model's own, but greedy, and with every token that may end a turn."""
        config = copy.deepcopy(self.companions.generation_config)
        own = config.eos_token_id
        ends = [*(own if isinstance(own, list) else [own]), self.companions.tokenizer.eos_token_id]
        ends += self.program.constants.get("get_eos_ids", [])
        self.end_tokens = [each for each in dict.fromkeys(ends) if each is not None]
        only_end = self.end_tokens[0] if len(self.end_tokens) == 1 else None
        config.eos_token_id = (self.end_tokens or None) if only_end is None else only_end
        config.do_sample, config.num_beams = False, config.num_beams or 1
        config.use_cache, config.cache_implementation = False, None
        return config

    def generate(self, *args: Any, **keywords: Any) -> Any:
        """Adds vkq's rule on sampling, and an end where the context is full."""
        keywords = with_sampling(keywords, self.generation_config)
        criteria = [_ContextEnd(self), *(keywords.pop("stopping_criteria", None) or [])]
        return super().generate(*args, stopping_criteria=StoppingCriteriaList(criteria), **keywords)

    def _sample(
        self, input_ids: Tensor, logits_processor: Any, generation_config: Any, **keywords: Any
    ) -> Any:
        """transformers' loop for greedy search and for sampling."""
        if candidates_suffice(self.program, logits_processor, generation_config):
            self._method = CANDIDATES
        try:
            return super()._sample(
                input_ids, logits_processor, generation_config=generation_config, **keywords
            )
        finally:
            self._method = "forward"

    def prompt_length(self, inputs: dict[str, Any]) -> int:
        """Returns how many tokens of transformers' `max_length` the prompt takes."""
        return 1 if self.config.is_encoder_decoder else int(inputs["input_ids"].shape[1])

    def forget(self) -> None:
        self.prefix.forget()

    def prepare_inputs_for_generation(
        self,
        input_ids: Tensor,
        is_first_iteration: bool = False,
        is_in_a_chat: bool = False,
        **kwargs: Any,
    ) -> dict[str, Any]:
        if is_first_iteration:
            self.prefix.begin_answer(input_ids.shape[1], is_in_a_chat)
        name = "decoder_input_ids" if self.config.is_encoder_decoder else "input_ids"
        return kwargs | {name: input_ids}

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        logits_to_keep: int = 0,
        **_: Any,
    ) -> Any:
        if self._method != self._method_with_prefix:  # each has its own cache
            self.forget()
            self._method_with_prefix = self._method
        rows = unpadded(input_ids, attention_mask)
        return as_output([self._logits(row, self._decode, logits_to_keep) for row in rows])

    def _logits(
        self, row: Tensor, decode: Decode, count: int, images: Sequence[range] = ()
    ) -> Tensor:
        """Returns those of the row's last `count` tokens, or of all for 0."""
        tokens = row.tolist()
        ends = range(len(tokens) - (count or len(tokens)) + 1, len(tokens) + 1)
        return torch.stack([self.prefix.next_logits(tokens[:end], decode, images) for end in ends])

    def _decode(self, tokens: Tensor, positions: Tensor) -> Any:
        if self._method == CANDIDATES:
            return candidates_as_logits(self.program, tokens, positions)
        # ExecuTorch's own LLM exporter takes the first token's position, rather than every token's.
        (position_count,) = self.program.input_sizes("forward")[-1]
        return self.program.call("forward", tokens, positions[:position_count])[0]


class _DeferredEncoder(torch.nn.Module):
    """The device holds one encoded source. So this hands each source on, to be encoded in turn."""

    def __init__(self, input_name: str) -> None:
        super().__init__()
        self._input_name = input_name

    def forward(self, **inputs: Any) -> Any:
        return BaseModelOutput(last_hidden_state=inputs[self._input_name])


class EncoderDecoderModel(DecoderModel):
    _source: Tensor | None = None  # the one that was encoded last

    def _generation_config(self) -> Any:
        self.config.is_encoder_decoder = True
        config = super()._generation_config()
        recorded = self.program.constant("decoder_start_token_id", config.decoder_start_token_id)
        config.decoder_start_token_id = recorded or 0
        return config

    def forget(self) -> None:
        super().forget()
        self._source = None

    def get_encoder(self) -> torch.nn.Module:
        return _DeferredEncoder(self.main_input_name)

    def forward(  # type: ignore[override]
        self,
        decoder_input_ids: Tensor,
        encoder_outputs: Any = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        logits_to_keep: int = 0,
        # transformers refuses an input that is not named here, though it passes `encoder_outputs`.
        input_features: Tensor | None = None,
        input_values: Tensor | None = None,
        pixel_values: Tensor | None = None,
        **_: Any,
    ) -> Any:
        sources: Any = input_features if encoder_outputs is None else encoder_outputs[0]
        mask = None if sources.is_floating_point() else attention_mask
        logits = []
        for source, row in zip(unpadded(sources, mask), decoder_input_ids, strict=True):
            if not are_equal(source, self._source):
                self._encode(source)
            logits.append(self._logits(row, self._decode, logits_to_keep))
        return as_output(logits)

    def _encode(self, source: Tensor) -> None:
        self.forget()
        (self._encoded,), self._source = self.run("encoder", source[None]), source.clone()

    def _decode(self, tokens: Tensor, positions: Tensor) -> Any:
        return self.program.call("text_decoder", tokens, self._encoded, positions)[0]


def with_sampling(keywords: dict[str, Any], config: Any) -> dict[str, Any]:
    """To give a temperature or the like is to ask for sampling, unless the temperature is 0."""
    temperature = keywords.get("temperature")
    if isinstance(temperature, int | float):
        if not temperature >= 0:
            raise ValueError(f"`temperature` must be 0 or more, not {temperature}")
        if temperature < _COLDEST:
            return {k: v for k, v in keywords.items() if k not in _SAMPLING} | {"do_sample": False}
        keywords = keywords | {"temperature": float(temperature)}
    if "do_sample" in keywords or all(keywords.get(name) is None for name in _SAMPLING):
        return keywords
    # transformers' own default would draw from only 50 tokens.
    return {"do_sample": True, "top_k": config.top_k or 0} | keywords


class _ContextEnd(StoppingCriteria):
    """Ends an answer at the first token that the cache has no room for, with a warning."""

    def __init__(self, model: DecoderModel) -> None:
        self._context, self._end_tokens = model.prefix.context, model.end_tokens

    def __call__(self, input_ids: Tensor, *_: Any, **__: Any) -> Tensor:
        is_full = input_ids.shape[1] > self._context
        if is_full and int(input_ids[0, -1]) not in self._end_tokens:
            warnings.warn(cut_short(self._context), stacklevel=2)
        return torch.full([len(input_ids)], is_full)


def cut_short(context: int) -> str:
    return (
        f"the context is full at {context:,} tokens, so the answer is cut short. "
        "Export with a larger `context` for more"
    )


def unpadded(rows: Tensor, mask: Tensor | None) -> Iterator[Tensor]:
    for index, row in enumerate(rows):
        yield row if mask is None else row[mask[index].bool()]


def are_equal(first: Tensor | None, second: Tensor | None) -> bool:
    return first is second if first is None or second is None else torch.equal(first, second)


def as_output(logits_by_row: list[Tensor]) -> Any:
    return CausalLMOutput(logits=torch.stack(logits_by_row).float())
