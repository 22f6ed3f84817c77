"""An audio model such as wav2vec2, as samples or a spectrogram to a list of its results."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from vkq._format.tasks import TRANSCRIPTION
from vkq._models.checkpoints.heads import task_of
from vkq._models.checkpoints.loading import Checkpoint
from vkq._models.data.audio import AUDIO_INPUTS, AudioSource
from vkq._models.kind import KINDS, Kind, describe_call
from vkq._models.left_out import LeftOut
from vkq._models.measures.distributions import Classes
from vkq._models.measures.measure import Evaluation
from vkq._models.measures.transcripts import Transcripts
from vkq._models.measures.vectors import Scores, Vectors
from vkq._models.options import ExportOptions
from vkq._models.traced import Method
from vkq._quantize.batches import Batch


class _AudioModel(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, audio: Tensor) -> list[Tensor]:
        return tree_leaves(self.model(audio))


@KINDS.register("audio")
class AudioKind(Kind):
    noun = "an audio model"
    shaping_options = ("max_seconds",)
    priority = 3

    @staticmethod
    def matches(checkpoint: Checkpoint, left_out: LeftOut) -> bool:
        return checkpoint.model.main_input_name in AUDIO_INPUTS

    def __init__(self, checkpoint: Checkpoint, options: ExportOptions, left_out: LeftOut) -> None:
        super().__init__(checkpoint, options, left_out)
        self._source = AudioSource(checkpoint, options)
        self._example = self._source.example(self._source.longest * 3 // 5)
        self._tokenizer = checkpoint.tokenizer if self.task() == TRANSCRIPTION else None

    def evaluations(self) -> list[Evaluation]:
        measures = {
            TRANSCRIPTION: Transcripts(self._tokenizer),
            "audio-classification": Classes() if self.model.config.num_labels > 1 else Scores(),
        }
        clips = self._source.recordings()

        def first_result(clip: Tensor) -> Any:
            return tree_leaves(self.model(clip))[0]

        measure = measures.get(self.task(), Vectors())
        return [Evaluation(measure, clips, f"{len(clips)} recordings", first_result)]

    def calibration(self) -> Batch | None:
        return self._source.calibration()

    def trace(self) -> dict[str, Method]:
        model, args, shapes = self.model, (self._example,), (self._source.lengths(),)
        program = torch.export.export(_AudioModel(model), args, dynamic_shapes=shapes)
        return {"forward": Method(program, (args, {}), lambda: model(*args))}

    def task(self) -> str:
        return task_of(self.model, "audio-feature-extraction")

    def metadata(self) -> dict[str, Any]:
        call = describe_call([self.model.main_input_name], self.model(self._example))
        return call | {"get_max_samples": self._source.longest}

    def processors(self) -> list[Any]:
        return [self._source.extractor, self._tokenizer]
