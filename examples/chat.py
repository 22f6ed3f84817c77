"""Chats with SmolLM2-135M-Instruct. The whole model and its KV cache live in one delegate."""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, TextStreamer

import vkq
from examples.running import load
from vkq.recipes import SCHEMES, export_decoder, quantize

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT = 2048
# Memory is planned for the logits of this many tokens. A longer prompt goes in pieces.
PIECE = 128


def pretrained() -> Any:
    return AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).eval()


class Conversation:
    def __init__(self, run: Callable[..., list[Any]]) -> None:
        self._run = run
        self._cached: list[int] = []

    def _next_token(self, tokens: list[int]) -> int:
        """Feeds only what the cache does not hold yet."""
        pairs = zip(self._cached, tokens[:-1], strict=False)
        known = next(
            (i for i, (a, b) in enumerate(pairs) if a != b), min(len(self._cached), len(tokens) - 1)
        )
        for positions in torch.arange(known, len(tokens)).split(PIECE):
            (logits,) = self._run(
                torch.tensor([tokens[int(p)] for p in positions])[None], positions
            )
        self._cached = list(tokens)
        return int(logits[0, -1].argmax())

    def reply(self, prompt: list[int], end: int, limit: int) -> Iterator[int]:
        tokens = list(prompt)
        while (
            len(tokens) < min(len(prompt) + limit, CONTEXT)
            and (token := self._next_token(tokens)) != end
        ):
            tokens.append(token)
            yield token


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("messages", nargs="*", help="what to say (default: each line of the input)")
    parser.add_argument("--scheme", choices=SCHEMES, default="8da4w")
    parser.add_argument("--max-tokens", type=int, default=200, help="in each answer")
    options = parser.parse_args()
    tokenizer: Any = AutoTokenizer.from_pretrained(MODEL)
    print(f"exporting {MODEL}, which takes about a minute", flush=True)
    conversation = Conversation(
        load(vkq.export(export_decoder(quantize(pretrained(), options.scheme), CONTEXT, PIECE)))
    )
    torch.set_num_threads(1)  # idle PyTorch threads would spin on a software driver's cores

    history: list[dict[str, str]] = []
    print("ready", flush=True)
    for message in options.messages or sys.stdin:
        history.append({"role": "user", "content": message.strip()})
        prompt = tokenizer.apply_chat_template(history, add_generation_prompt=True)["input_ids"]
        if len(prompt) >= CONTEXT:
            sys.exit(f"the conversation has {len(prompt)} tokens, and the cache holds {CONTEXT}")
        streamer, answer, times = TextStreamer(tokenizer), [], []
        for token in conversation.reply(prompt, tokenizer.eos_token_id, options.max_tokens):
            times.append(time.perf_counter())
            answer.append(token)
            streamer.put(torch.tensor([token]))
        streamer.end()
        if len(times) > 1:
            print(
                f"[{(len(times) - 1) / (times[-1] - times[0]):.1f} tokens per second]", flush=True
            )
        history.append({"role": "assistant", "content": tokenizer.decode(answer)})


if __name__ == "__main__":
    main()
