"""What the driver needs to know of a kind of model. Each kind is one file of kinds/."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar

from torch.utils._pytree import tree_leaves

from vkq._format import INPUT_NAMES, OUTPUT_NAMES
from vkq._format.schemes import DEFAULT_SCHEME
from vkq._models.checkpoints.loading import Checkpoint
from vkq._models.left_out import LeftOut
from vkq._models.measures.measure import Evaluation
from vkq._models.options import ExportOptions
from vkq._models.traced import Method
from vkq._quantize.batches import Batch
from vkq._registry import Registry


class Kind(ABC):
    """One export of a model. The driver calls these methods in the order that they stand in.

    `__init__` refuses what cannot be exported, since it runs before the slow work.
    """

    noun: ClassVar[str]  # for messages, such as "a text encoder"
    shaping_options: ClassVar[tuple[str, ...]]  # those of options.SHAPING that apply to it
    takes_static_int8: ClassVar[bool] = False
    takes_sentence_modules: ClassVar[bool] = False
    priority: ClassVar[int] = 0  # of the kinds that match a model, the highest takes it

    @staticmethod
    @abstractmethod
    def matches(checkpoint: Checkpoint, left_out: LeftOut) -> bool:
        """Returns whether the model is of this kind."""

    def __init__(self, checkpoint: Checkpoint, options: ExportOptions, left_out: LeftOut) -> None:
        self.checkpoint, self.model, self.options = checkpoint, checkpoint.model, options
        self.scheme = options.scheme or DEFAULT_SCHEME
        self.kv_cache: str | None = None
        self.warnings: list[str] = []

    @abstractmethod
    def evaluations(self) -> list[Evaluation]:
        """Returns the task's own measures, with the samples to take them on."""

    @abstractmethod
    def calibration(self) -> Batch | None:
        """Returns the batch to calibrate on, if there is one."""

    def quantize_static(self) -> None:
        """Quantizes to static int8, if the kind takes that."""
        raise NotImplementedError

    @abstractmethod
    def trace(self) -> dict[str, Method]:
        """Returns the file's methods."""

    @abstractmethod
    def task(self) -> str:
        """Returns transformers' name for what the model does, such as "fill-mask"."""

    @abstractmethod
    def metadata(self) -> dict[str, Any]:
        """Returns the file's constant methods."""

    @abstractmethod
    def processors(self) -> list[Any]:
        """Returns what turns a user's input into the model's. Each is saved, unless it is None."""

    def prepare_for_runners(self, folder: Path) -> str | None:
        """Adds what ExecuTorch's runners need to the folder of the saved processors.

        Returns:
            The name of the tokenizer's file that they are to read, if there is one.
        """
        return None


KINDS = Registry[type[Kind]]("vkq._models.kinds")


def describe_call(input_names: list[str], outputs: Any) -> dict[str, list[str]]:
    """Returns the constant methods that name the inputs and the flat results of `forward`."""
    output_names = [name for name, value in outputs.items() for _ in tree_leaves(value)]
    return {INPUT_NAMES: input_names, OUTPUT_NAMES: output_names}
