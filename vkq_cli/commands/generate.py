"""vkq generate"""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from vkq_cli.arguments import refuse_flags
from vkq_cli.extras import needs_transformers
from vkq_cli.files import tokenizer_beside
from vkq_cli.language_models import EncoderDecoderModel, LanguageModel
from vkq_cli.loaded import LoadedProgram
from vkq_cli.output import CommandError, Result, note
from vkq_cli.runner import weights_of

with needs_transformers():
    from transformers import GenerationConfig

    from vkq_cli.chat import Chat, ImageChat, Rewriter
    from vkq_cli.generation import ContextFull
    from vkq_cli.hugging_face.processors import load_feature_extractor, load_processor
    from vkq_cli.hugging_face.tokenizer import load_tokenizer
    from vkq_cli.transcription import transcribe


def run(options: Namespace) -> Result:
    program = LoadedProgram(options.program, weights_of(options))
    given = options.tokenizer or tokenizer_beside(options.program)
    folder = (given.parent if given.is_file() else given).absolute()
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


def _chat_with(program: LoadedProgram, folder: Path, options: Namespace) -> Chat:
    if "token_embedding" in program.methods and (options.image or load_processor(str(folder))):
        return ImageChat(program, _found(load_processor, folder, "image processor"), options)
    if "encoder" not in program.methods:
        return Chat(LanguageModel(program), _found(load_tokenizer, folder, "tokenizer"), options)
    model = EncoderDecoderModel(program)
    if len(model.source_sizes) != 2:
        raise CommandError(f"{program.path}: its encoder takes neither text nor sound")
    tokenizer = _found(load_tokenizer, folder, "tokenizer")
    return Rewriter(model, tokenizer, _generation_settings(folder), options)


def _found(load: Callable[[str], Any], folder: Path, noun: str) -> Any:
    loaded = load(str(folder)) if folder.is_dir() else None
    if loaded is None:
        raise CommandError(f"{folder}: holds no {noun}; give the model's folder as --tokenizer")
    return loaded


def _generation_settings(folder: Path) -> Any:
    has_own = (folder / "generation_config.json").exists()
    return GenerationConfig.from_pretrained(folder) if has_own else GenerationConfig()


def _messages(options: Namespace) -> Iterator[str]:
    """The prompt if there is one, and then each line of the input."""
    if options.prompt:
        yield options.prompt
    while True:
        if sys.stdin.isatty():
            note("> ", end="")
        if not (line := sys.stdin.readline()):
            return
        if line.strip():
            yield line.strip()


def show(_: Result, __: Namespace) -> None:
    """The text has been streamed."""
