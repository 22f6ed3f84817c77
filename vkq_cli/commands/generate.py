"""vkq generate"""

import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from vkq_cli.extras import needs_transformers
from vkq_cli.files import tokenizer_beside
from vkq_cli.output import CommandError, Result, note, stream
from vkq_cli.runner import weights_of

with needs_transformers():
    from transformers import TextStreamer

    from vkq_cli.generation import ContextFull, LanguageModel, Reply, Sampling, generate
    from vkq_cli.hugging_face.tokenizer import load_tokenizer


class _Streamer(TextStreamer):
    """It holds a token back until its characters are whole."""

    def on_finalized_text(self, text: str, stream_end: bool = False) -> None:
        stream(f"{text}\n" if stream_end else text)


def run(options: Namespace) -> Result:
    model = LanguageModel(options.program, weights_of(options))
    tokenizer = _tokenizer(options.tokenizer or tokenizer_beside(options.program))
    model.end_tokens |= {tokenizer.eos_token_id}
    torch.set_num_threads(1)  # idle PyTorch threads would spin on a software driver's cores
    if options.seed is None:
        torch.seed()
    else:
        torch.manual_seed(options.seed % 2**64)
    chat = _Chat(model, tokenizer, options)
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


def _tokenizer(path: Path) -> Any:
    folder = path.parent if path.is_file() else path
    tokenizer = load_tokenizer(str(folder.absolute())) if folder.is_dir() else None
    if tokenizer is None:
        raise CommandError(f"{path}: holds no tokenizer; give the model's folder as --tokenizer")
    return tokenizer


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


class _Chat:
    def __init__(self, model: LanguageModel, tokenizer: Any, options: Namespace) -> None:
        self._model, self._tokenizer, self._options = model, tokenizer, options
        self._has_roles = bool(tokenizer.chat_template) and not options.raw
        if options.system and not self._has_roles:
            raise CommandError("--system needs the model's chat template")
        self.forget()

    def forget(self) -> None:
        system = self._options.system
        self._history = [{"role": "system", "content": system}] if system else []

    def answer_or_start_again(self, message: str) -> Result:
        has_earlier_turns = any(each["role"] == "user" for each in self._history)
        try:
            return self.answer(message)
        except ContextFull:
            if not has_earlier_turns:
                raise
        note(f"The context is full at {self._model.context:,} tokens, so the chat starts again.")
        self.forget()
        return self.answer(message)

    def answer(self, message: str) -> Result:
        options, tokenizer = self._options, self._tokenizer
        if not message:
            raise CommandError("the prompt is empty")
        self._history.append({"role": "user", "content": message})
        draws = options.top_k or options.top_p
        temperature = float(bool(draws)) if options.temperature is None else options.temperature
        sampling = Sampling(temperature, options.top_k, options.top_p, options.repetition_penalty)
        streamer = _Streamer(tokenizer, skip_special_tokens=True)

        def show_token(token: int) -> None:
            if not options.json:
                streamer.put(torch.tensor([token]))

        reply = generate(self._model, self._prompt(), sampling, options.max_new_tokens, show_token)
        text = tokenizer.decode(reply.tokens, skip_special_tokens=True)
        self._history.append({"role": "assistant", "content": text})
        result = {"text": text, "tokens": reply.tokens, "stop": reply.stop, **_rates(reply)}
        if not options.json:
            streamer.end()
            note(_summary(result))
        if reply.stop == "context":
            note(
                f"The context is full at {self._model.context:,} tokens, so the answer is cut "
                "short. Export with a larger --context for more."
            )
        return result

    def _prompt(self) -> list[int]:
        if self._has_roles:
            encoded = self._tokenizer.apply_chat_template(self._history, add_generation_prompt=True)
        else:
            encoded = self._tokenizer("".join(each["content"] for each in self._history))
        return list(encoded["input_ids"])


def _rates(reply: Reply) -> Result:
    decode_rate = reply.decode_calls / reply.decode_seconds if reply.decode_calls else None
    return {
        "prompt_tokens": reply.prompt_tokens,
        "prompt_tokens_per_second": reply.prompt_tokens / reply.prompt_seconds,
        "decode_tokens_per_second": decode_rate,
    }


def _summary(result: Result) -> str:
    count, rate = result["prompt_tokens"], result["prompt_tokens_per_second"]
    parts = [f"prompt: {count} tokens, {rate:.1f} tokens/s"]
    if rate := result["decode_tokens_per_second"]:
        parts.append(f"decode: {len(result['tokens'])} tokens, {rate:.1f} tokens/s")
    if result["stop"] == "limit":
        parts.append("stopped at --max-new-tokens")
    return f"[{'; '.join(parts)}]"


def show(_: Result, __: Namespace) -> None:
    """The text has been streamed."""
