"""`vkq.load` and `vkq.pipeline`. Calling a file with tensors needs no transformers."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import Tensor

from vkq._errors import needs_models_extra
from vkq._files.folders import check_exists
from vkq._inference.program import LoadedProgram
from vkq._models.options import PathLike

if TYPE_CHECKING:
    from transformers import Pipeline


class Model:
    """A .pte on the device, with a state of its own. `vkq.load` returns one.

    Threads may share it, and then take turns.
    """

    def __init__(self, program: LoadedProgram, tokenizer: Path | None) -> None:
        self._program, self._tokenizer = program, tokenizer
        self._lock = threading.RLock()

    @property
    def kind(self) -> str | None:
        """Such as "decoder" or "image". It is None for a module of your own."""
        return self._program.kind

    @property
    def task(self) -> str | None:
        """transformers' name for what the model does, such as "text-generation"."""
        return self._program.task

    @property
    def methods(self) -> list[str]:
        """The names of the file's methods, without the constant ones."""
        return list(self._program.methods)

    def __call__(self, *inputs: Any, method: str | None = None, **keywords: Any) -> Any:
        """Runs one of the file's methods.

        Args:
            inputs: Tensors or NumPy arrays in any dim order, and numbers. Give them as the module
                was exported, or as one flat list. One that the module changes is changed in place.
            method: "forward" by default, or the file's only method.
            keywords: The module's keyword arguments, if it was exported with some.

        Returns:
            Its result, or a flat tuple of several.

        Raises:
            TypeError: The number of inputs is wrong, or one is no tensor.
            ValueError: An input has the wrong dtype or shape. The message names it.
            RuntimeError: The device has refused the call, such as for an index out of range.

        Example:
            >>> vkq.export(torch.nn.Linear(4, 2), (torch.zeros(1, 4),)).save("own.pte")
            >>> y = vkq.load("own.pte")(torch.ones(1, 4))
        """
        name = method or (self.methods[0] if len(self.methods) == 1 else "forward")
        with self._lock:
            self._forget()
            constant = self._program.constants.get(name)
            results = constant or self._program.call_as_module(name, inputs, keywords)
        return results[0] if len(results) == 1 else tuple(results)

    def reset(self) -> None:
        """Gives every buffer its exported value, as after a new load.

        Raises:
            ValueError: The file needs ExecuTorch, which loads it again, and has changed on disk.
        """
        with self._lock:
            self._forget()
            self._program.reset()

    def save_state(self) -> bytes:
        """Returns every buffer that calls have changed, for `restore_state`.

        Of a KV cache, only the rows of the present conversation are saved.

        Raises:
            ValueError: The file needs ExecuTorch, which keeps a part of its state.

        Example:
            >>> model = vkq.load("smollm.pte")
            >>> model.restore_state(model.save_state())
        """
        with self._lock:
            return self._program.save_state()

    def restore_state(self, saved: bytes) -> None:
        """Gives every buffer the value that it had at `save_state`, also in another process.

        Direct calls go on from there. `generate` reads its whole prompt again.

        Raises:
            RuntimeError: The bytes are damaged, or from another model. Nothing has changed then.
        """
        with self._lock:
            self._program.restore_state(bytes(memoryview(saved)))
            self._forget()

    def clone(self) -> "Model":
        """Returns another model with a copy of this one's state. The two share their weights.

        Raises:
            ValueError: The file needs ExecuTorch, which keeps a part of its state.
        """
        with self._lock:
            return Model(self._program.clone(), self._tokenizer)

    def generate(
        self,
        prompt: Any,
        *,
        max_new_tokens: int | None = None,
        system: str | None = None,
        raw: bool = False,
        image: Any = None,
        language: str | None = None,
        seed: int | None = None,
        **settings: Any,
    ) -> str:
        """Writes the model's answer, or a recording's transcript.

        transformers' `generate` decodes it, by the model's generation config. It takes the
        likeliest tokens unless `do_sample`, `temperature`, `top_k` or `top_p` asks to sample. A
        call remembers no earlier one: for a chat, pass all its messages.

        Args:
            prompt: A text, or messages such as `[{"role": "user", "content": "Hello"}]`. Both get
                the model's chat template. For speech, a path or samples at the model's rate. For a
                model such as TrOCR, an image.
            max_new_tokens: By default the generation config's, or else up to 256. An answer that
                reaches the end of the context stops there, with a warning.
            system: A system message.
            raw: Continues the text, with no chat template.
            image: A path or a PIL image, for a vision-language model.
            language: Of the speech, such as "en". By default Whisper detects it.
            seed: Makes sampling repeatable.
            settings: Any other keyword of transformers' `generate`, such as `repetition_penalty`.
                `chat_template_kwargs` is a dictionary for the chat template instead.

        Returns:
            The new text, without special tokens.

        Raises:
            ValueError: The model writes no text, or the prompt is empty or too long.

        Example:
            >>> model = vkq.load("smollm.pte")
            >>> text = model.generate("Name three fruits.", max_new_tokens=40)
        """
        own = {"system": system, "raw": raw, "image": image, "language": language, "seed": seed}
        return self._answer(prompt, None, settings | own | {"max_new_tokens": max_new_tokens})

    def stream(self, prompt: Any, **keywords: Any) -> Iterator[str]:
        """Yields the pieces of what `generate` returns, as they come. It takes the same arguments.

        Returns:
            An iterator, which raises what `generate` would. Close it to stop the work early.

        Example:
            >>> messages = [{"role": "user", "content": "Name three fruits."}]
            >>> pieces = list(vkq.load("smollm.pte").stream(messages, max_new_tokens=40))
        """
        with needs_models_extra():
            from vkq._inference.answers import pieces_of
        return pieces_of(lambda on_text: self._answer(prompt, on_text, keywords))

    def _answer(self, prompt: Any, on_text: Any, keywords: dict[str, Any]) -> str:
        with self._lock, needs_models_extra():
            from vkq._inference.answers import answer

            return str(answer(self._host, prompt, on_text, **keywords)["text"])

    def embed(
        self, inputs: Any, *, truncate: bool = False, prompt_name: str | None = None
    ) -> Tensor:
        """Returns a vector for each text or image.

        A sentence encoder's are those of sentence-transformers, and another text encoder's are the
        mean of its hidden states. A dual encoder's have unit length.

        Args:
            inputs: Texts, or images as paths or PIL images. A dual encoder takes each `str` for a
                text.
            truncate: Cuts a text to the file's `max_tokens`. By default a longer one is an error.
            prompt_name: Which of a sentence encoder's prompts goes before each text, such as
                "query". By default it is the model's default prompt, if it has one.

        Returns:
            A tensor of [inputs, width], or of [width] for one input that is not in a list.

        Raises:
            ValueError: The model gives no embedding, or a text is too long.

        Example:
            >>> vectors = vkq.load("minilm.pte").embed(["a text", "another"])
        """
        if isinstance(inputs, Mapping):
            raise TypeError("embed takes a list of texts or images, not a dictionary")
        is_one = isinstance(inputs, str | os.PathLike) or not isinstance(inputs, Iterable)
        given = [inputs] if is_one else list(inputs)
        if not given:
            raise ValueError("there is nothing to embed")
        with self._lock, needs_models_extra():
            from vkq._inference.embedding import embed_all

            vectors = embed_all(self._host, given, truncate, prompt_name)
        return vectors[0] if is_one else vectors

    @cached_property
    def _host(self) -> Any:
        from vkq._inference.hosts import host_for

        return host_for(self._program, self._tokenizer)

    def _forget(self) -> None:
        if "_host" in vars(self):
            self._host.forget()

    def __repr__(self) -> str:
        return f"Model({str(self._program.path)!r}, task={self.task!r}, methods={self.methods})"


def load(
    path: PathLike, *, data: PathLike | None = None, tokenizer: PathLike | None = None
) -> Model:
    """Loads any .pte onto the device. Each load has its own state.

    Args:
        data: Its .ptd, if that is not beside it.
        tokenizer: The folder of its tokenizer, processor and labels, if not NAME.tokenizer.

    Returns:
        A `Model`.

    Raises:
        FileNotFoundError: There is no such file.
        ValueError: It is no whole .pte.
        RuntimeError: The runtime refuses it, as when there is no Vulkan device.

    Example:
        >>> print(vkq.load("minilm.pte").task)
    """
    folder = None if tokenizer is None else Path(tokenizer).absolute()
    if folder:
        check_exists(folder)
    program = LoadedProgram(Path(path), None if data is None else Path(data))
    program.preload()
    return Model(program, folder)


def pipeline(
    path: PathLike,
    task: str | None = None,
    *,
    data: PathLike | None = None,
    tokenizer: PathLike | None = None,
    **settings: Any,
) -> "Pipeline":
    """Puts a file of `export_pretrained` under transformers' pipeline for its task.

    It takes and returns what that pipeline does. It decodes greedily unless it is asked to sample.

    Args:
        task: By default the one that the file records. Another must suit the same outputs, as
            "zero-shot-classification" suits an entailment model.
        data: As for `load`.
        tokenizer: As for `load`.
        settings: Keywords of `transformers.pipeline`, such as `top_k`.

    Returns:
        A `transformers.Pipeline`.

    Raises:
        ValueError: The file records no task, or transformers has no pipeline for it.

    Example:
        >>> labels = vkq.pipeline("resnet.pte")("photo.jpg")
    """
    model = load(path, data=data, tokenizer=tokenizer)
    with needs_models_extra():
        from vkq._inference.pipelines import pipeline_for

        return pipeline_for(model._host, task, settings)
