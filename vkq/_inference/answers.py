"""Answers a prompt with whichever model writes text, at once or piece by piece."""

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from vkq._format.tasks import TRANSCRIPTION
from vkq._inference.generation import OnText, generate_reply
from vkq._inference.prompts import inputs_for
from vkq._inference.transcription import transcribe

_seeded_turn = threading.Lock()  # transformers draws from the one generator that threads share


def answer(
    host: Any,
    prompt: Any,
    on_text: OnText | None = None,
    *,
    system: str | None = None,
    raw: bool = False,
    image: Any = None,
    language: str | None = None,
    seed: int | None = None,
    chat_template_kwargs: dict[str, Any] | None = None,
    **settings: Any,
) -> Mapping[str, Any]:
    """Returns the `text` and its figures. `Model.generate` describes the arguments."""
    with _seeded(seed):
        if host.program.task == TRANSCRIPTION:
            for name, value in [("system", system), ("image", image)]:
                if value is not None:
                    raise ValueError(f"`{name}` does not apply to a model that transcribes speech")
            return transcribe(host, prompt, language, settings, on_text)
        if not host.can_generate():
            task = host.program.task
            raise ValueError(f"{host.program.path}: writes no text. Its task is {task}")
        if language is not None:
            raise ValueError("`language` does not apply to a model that takes no audio")
        inputs = inputs_for(host, prompt, system, raw, image, chat_template_kwargs or {})
        return generate_reply(host, inputs, settings, on_text)


@contextlib.contextmanager
def _seeded(seed: int | None) -> Iterator[None]:
    if seed is None:
        yield
        return
    with _seeded_turn, torch.random.fork_rng([]):
        torch.manual_seed(seed % 2**64)
        yield


class _Abandoned(Exception):
    """Ends an answer that nobody reads any more."""


def pieces_of(write: Callable[[OnText], object]) -> Iterator[str]:
    """Yields what `write` passes to its argument. It runs on a thread, as `generate` cannot pause.

    Its errors are raised here, and it stops once the iterator is closed.
    """
    pieces: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    is_closed = threading.Event()

    def put(piece: str) -> None:
        if is_closed.is_set() or not threading.main_thread().is_alive():
            raise _Abandoned
        pieces.put(piece)

    with ThreadPoolExecutor(1, "vkq-stream") as pool:
        writing = pool.submit(write, put)
        writing.add_done_callback(lambda _: pieces.put(None))
        try:
            yield from filter(None, iter(pieces.get, None))
        finally:
            is_closed.set()
    writing.result()
