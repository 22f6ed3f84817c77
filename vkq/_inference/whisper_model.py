"""Whisper, as transformers' `generate` drives it."""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from transformers import WhisperConfig
from transformers.models.whisper.generation_whisper import WhisperGenerationMixin

from vkq._inference.companions import Companions
from vkq._inference.generative_models import EncoderDecoderModel, with_sampling
from vkq._inference.prefix_cache import Decode
from vkq._inference.program import LoadedProgram

_STRIDES = (1, 2)  # of the encoder's two convolutions
# Whisper-tiny gives silence, hiss and hum 0.84 to 0.94, and faint or noisy speech under 0.3.
_NO_SPEECH_THRESHOLD = 0.8


class WhisperModel(WhisperGenerationMixin, EncoderDecoderModel):
    """transformers adds the language, the task, timestamps and recordings of any length.

    Whisper makes up words for a clip with no speech, although it knows that there is none: it says
    so right after its start token. Such a clip's answer is ended at once.
    """

    _threshold, _no_speech_probability = _NO_SPEECH_THRESHOLD, 0.0

    def __init__(self, program: LoadedProgram, companions: Companions) -> None:
        super().__init__(program, companions)
        frames = program.input_sizes("encoder")[0][-1]
        self.config = companions.config or WhisperConfig(
            max_source_positions=frames // _STRIDES[1], vocab_size=len(companions.tokenizer)
        )
        self.config.max_target_positions = self.prefix.context
        # transformers reads the strides from the layers themselves.
        conv1, conv2 = (SimpleNamespace(stride=[each]) for each in _STRIDES)
        self.model = SimpleNamespace(encoder=SimpleNamespace(conv1=conv1, conv2=conv2))
        self._was_silent: list[bool] = []  # for each row that was decoded since the last token

    def prompt_length(self, inputs: dict[str, Any]) -> int:
        return 0  # Whisper lengthens `max_length` by its prompt

    def generate(self, *args: Any, **keywords: Any) -> Any:
        if keywords.get("return_token_timestamps"):
            raise ValueError("timestamps of words need attention weights, which a .pte lacks")
        keywords = with_sampling(keywords, self.generation_config)
        if keywords.get("do_sample"):  # Whisper goes by the temperature alone
            keywords.setdefault("temperature", 1.0)
        self._threshold = keywords.pop("no_speech_threshold", None) or _NO_SPEECH_THRESHOLD
        return super().generate(*args, **keywords)

    def _encode(self, source: Tensor) -> None:
        super()._encode(source)
        config = self.generation_config
        if (no_timestamps := getattr(config, "no_timestamps_token_id", None)) is not None:
            logits = self.prefix.next_logits([config.decoder_start_token_id], self._decode)
            self._no_speech_probability = float(logits.softmax(-1)[no_timestamps - 1])

    def _logits(self, row: Tensor, decode: Decode, count: int, images: Any = ()) -> Tensor:
        self._was_silent.append(self._no_speech_probability > self._threshold)
        return super()._logits(row, decode, count)

    def _get_logits_processor(self, *args: Any, **keywords: Any) -> Any:
        """Adds the last one, since others forbid an answer to begin with its end."""
        processors = super()._get_logits_processor(*args, **keywords)
        processors.append(self._end_if_silent)
        return processors

    def _end_if_silent(self, _tokens: Tensor, scores: Tensor) -> Tensor:
        only_the_end = torch.full_like(scores, -torch.inf)
        only_the_end[:, self.end_tokens[0]] = 0
        are_silent, self._was_silent = torch.tensor(self._was_silent[-len(scores) :]), []
        return torch.where(are_silent[:, None], only_the_end, scores)
