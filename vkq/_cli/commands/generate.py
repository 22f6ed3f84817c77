"""vkq generate"""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from vkq._cli.arguments import refuse_flags
from vkq._cli.extras import needs_transformers
from vkq._cli.output import CommandError, Result, note
from vkq._cli.runner import weights_of
from vkq._files.saving.export_files import beside
from vkq._inference.language_models import EncoderDecoderModel, LanguageModel
from vkq._inference.loaded import LoadedProgram

with needs_transformers():
    from transformers import GenerationConfig

    from vkq._files.side_files import SAVED_WITH_TOKENIZER, side_files_in
    from vkq._files.text import decode_argument, read_lines
    from vkq._inference.chat import Chat, ImageChat, Rewriter
    from vkq._inference.generation import ContextFull
    from vkq._inference.transcription import transcribe
    from vkq._models.checkpoints.processors import (
        load_feature_extractor,
        load_generation_config,
        load_processor,
    )
    from vkq._models.checkpoints.tokenizer import load_tokenizer


def run(options: Namespace) -> Result:
    program = LoadedProgram(options.program, weights_of(options))
    folder = _tokenizer_folder(options.tokenizer or beside(options.program, ".tokenizer"))
    torch.set_num_threads(1)  # idle PyTorch threads would spin on a software driver's cores
    if options.seed is None:
        torch.seed()
    else:
        torch.manual_seed(options.seed % 2**64)
    if "vision_encoder" not in program.methods:
        refuse_flags(options, ["image"], "a model without a vision encoder")
    if program.numbers("get_max_samples"):
        extractor = _found(load_feature_extractor, folder, "preprocessor_config.json")
        tokenizer = _found(load_tokenizer, folder, "tokenizer")
        return transcribe(program, extractor, tokenizer, _generation_settings(folder), options)
    refuse_flags(options, ["language"], "a model that takes no sound")
    options.prompt = options.prompt and decode_argument(options.prompt, "the prompt")
    options.system = options.system and decode_argument(options.system, "--system")
    chat = _chat_with(program, folder, options)
    if options.prompt is not None and not options.interactive:
        return chat.answer(options.prompt)
    turns = []
    for message in _messages(options):
        try:
            turns.append(chat.answer_or_start_again(message))
        except ContextFull as error:
            note(f"{error}.")
            chat.forget()
    return {"turns": turns}


def _tokenizer_folder(given: Path) -> Path:
    """Returns the folder to load from. transformers reads only files of the names that it knows."""
    if not given.is_file():
        return given.absolute()
    if given not in side_files_in(given.parent, SAVED_WITH_TOKENIZER):
        raise CommandError(f"{given}: name a tokenizer's folder, or the tokenizer.json in one")
    return given.parent.absolute()


def _chat_with(program: LoadedProgram, folder: Path, options: Namespace) -> Chat:
    if "token_embedding" in program.methods and (options.image or _has_processor(folder)):
        return ImageChat(program, _found(load_processor, folder, "image processor"), options)
    if "encoder" not in program.methods:
        return Chat(LanguageModel(program), _found(load_tokenizer, folder, "tokenizer"), options)
    model = EncoderDecoderModel(program)
    if len(model.source_sizes) != 2:
        raise CommandError(f"{program.path}: its encoder takes neither text nor sound")
    tokenizer = _found(load_tokenizer, folder, "tokenizer")
    return Rewriter(model, tokenizer, _generation_settings(folder), options)


def _has_processor(folder: Path) -> bool:
    return folder.is_dir() and load_processor(str(folder)) is not None


def _found(load: Callable[[str], Any], folder: Path, noun: str) -> Any:
    loaded = load(str(folder)) if folder.is_dir() else None
    if loaded is None:
        raise CommandError(f"{folder}: holds no {noun}; give the model's folder as --tokenizer")
    return loaded


def _generation_settings(folder: Path) -> Any:
    return load_generation_config(str(folder)) or GenerationConfig()


def _messages(options: Namespace) -> Iterator[str]:
    """The prompt if there is one, and then each line of the input."""
    if options.prompt:
        yield options.prompt
    lines = read_lines(sys.stdin, "standard input")
    while True:
        if sys.stdin.isatty():
            note("> ", end="")
        if (line := next(lines, None)) is None:
            return
        if line.strip():
            yield line.strip()


def show(_: Result, __: Namespace) -> None:
    """The text has been streamed."""
