"""Puts a loaded file under transformers' pipeline for its task."""

import os
from pathlib import Path
from typing import Any

import transformers
from transformers.pipelines import get_supported_tasks

from vkq._format import KIND
from vkq._format.tasks import TRANSCRIPTION
from vkq._inference.embedding import TEXT_ENCODERS
from vkq._inference.prompts import as_image
from vkq._inference.transcription import as_samples
from vkq._models.data.audio import AUDIO_INPUTS


def pipeline_for(host: Any, task: str | None, settings: dict[str, Any]) -> Any:
    program = host.program
    if task is not None and task not in get_supported_tasks():
        raise ValueError(f"transformers has no pipeline for the task {task!r}")
    task = task or program.task
    if task not in get_supported_tasks():
        advice = "`generate` on" if host.can_generate() else "call"
        raise ValueError(
            f"{program.path}: transformers has no pipeline for its task, which is {task}. "
            f"Use vkq.load, and {advice} the result"
        )
    if program.constant(KIND) is None:
        raise ValueError(
            f"{program.path}: a pipeline needs what vkq.export_pretrained records. "
            "Export it again, or use vkq.load and `generate`"
        )
    own = _processors(host)
    if "tokenizer" in own and not host.can_generate() and program.kind in TEXT_ENCODERS:
        _limit_length(own["tokenizer"], program.input_sizes("forward")[0][1], task)
    if task == TRANSCRIPTION and not host.can_generate():
        rate = own["feature_extractor"].sampling_rate
        own["chunk_length_s"] = program.constant("get_max_samples") / rate

    pipeline = transformers.pipeline(task, host, **own | settings | {"device": "cpu"})
    if host.main_input_name in AUDIO_INPUTS or "image_processor" in own:
        _read_files_as_vkq_does(pipeline)
    return pipeline


def _processors(host: Any) -> dict[str, Any]:
    """Returns those that the model's inputs need, by the keywords of `transformers.pipeline`."""
    kind, names = host.program.kind, []
    if kind == "vision_language":
        if host.companions.processor is None:
            raise host.companions.missing("image processor")
        names.append("processor")
    elif host.main_input_name == "input_ids" or host.program.task == TRANSCRIPTION:
        names.append("tokenizer")
    if host.main_input_name == "pixel_values" or kind == "dual_encoder":
        names.append("image_processor")
    if host.main_input_name in AUDIO_INPUTS:
        names.append("feature_extractor")
    return {name: getattr(host.companions, name) for name in names}


def _limit_length(tokenizer: Any, most_tokens: int, task: str) -> None:
    """Lets `truncation=True` cut a text to what the file takes."""
    if task != "token-classification":  # whose pipeline would truncate without being asked
        tokenizer.model_max_length = min(tokenizer.model_max_length, most_tokens)


def _read_files_as_vkq_does(pipeline: Any) -> None:
    """transformers needs the ffmpeg program for audio, and misreads deep or transparent images."""
    preprocess, extractor = pipeline.preprocess, pipeline.feature_extractor

    def with_file_read(given: Any, **settings: Any) -> Any:
        if isinstance(given, os.PathLike) or (isinstance(given, str) and _is_path(given)):
            given = as_samples(given, extractor.sampling_rate) if extractor else as_image(given)
        return preprocess(given, **settings)

    pipeline.preprocess = with_file_read


def _is_path(text: str) -> bool:
    """Not if it is a URL or base64, which transformers also takes."""
    return os.path.exists(text) or (bool(Path(text).suffix) and "://" not in text)
