"""What is saved beside a .pte: the model's configuration, its tokenizer and its processors."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import transformers

from vkq._files.companions import beside
from vkq._files.side_files import SAVED_WITH_TOKENIZER, SideFiles, side_files_in
from vkq._models.checkpoints import processors
from vkq._models.checkpoints.tokenizer import load_tokenizer


class Companions:
    """Loads each at its first use, and raises ValueError for one that is needed and missing."""

    def __init__(self, program: Path, given: Path | None) -> None:
        folder = given or beside(program, ".tokenizer")
        if folder.is_file():
            # transformers reads only files of the names that it knows.
            if folder not in side_files_in(folder.parent, SAVED_WITH_TOKENIZER):
                raise ValueError(f"{folder}: name a tokenizer's folder, or a tokenizer.json in one")
            folder = folder.parent
        self._files = SideFiles(folder.absolute())

    def _required(self, load: Callable[[SideFiles], Any], noun: str) -> Any:
        if (loaded := load(self._files)) is None:
            raise self.missing(noun)
        return loaded

    def missing(self, noun: str) -> ValueError:
        advice = "give the model's folder as `tokenizer`"
        return ValueError(f"{self._files.folder}: holds no {noun}; {advice}")

    @cached_property
    def config(self) -> Any | None:
        return processors.load_config(self._files)

    @cached_property
    def generation_config(self) -> Any:
        return processors.load_generation_config(self._files) or transformers.GenerationConfig()

    @cached_property
    def tokenizer(self) -> Any:
        return self._required(load_tokenizer, "tokenizer")

    @cached_property
    def image_processor(self) -> Any:
        return self._required(processors.load_image_processor, "image processor")

    @cached_property
    def feature_extractor(self) -> Any:
        return self._required(processors.load_feature_extractor, "preprocessor_config.json")

    @cached_property
    def processor(self) -> Any | None:
        """A vision-language model's, which joins a tokenizer and an image processor."""
        return processors.load_processor(self._files)
