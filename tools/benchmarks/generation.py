"""What transformers' `generate` adds to a token, beside the least that a loop can do."""

from typing import Any

import torch

import vkq
from tools.benchmarks import smollm
from tools.benchmarks.command import default_export
from tools.benchmarks.measure import Run, alternate, wall_clock
from tools.benchmarks.peers import load

_PROMPT, _TOKENS = "Once", 24  # a prompt of one token, so that each call is a token's
_MOST_RATIO = 1.1
_TURNS = 3  # for each of --calls. A few percent show above the noise only in many short turns.


def overhead(run: Run) -> None:
    with default_export(run, smollm.MODEL) as path:
        model, decoder = vkq.load(path), load(path.read_bytes())
        (first,) = smollm.tokenizer()(_PROMPT).input_ids
        settings: dict[str, Any] = {"raw": True, "max_new_tokens": _TOKENS}

        def bare_loop() -> list[int]:
            tokens = [first]
            for position in range(_TOKENS):
                (logits,) = decoder(torch.tensor([tokens[-1:]]), torch.tensor([position]))
                tokens.append(int(logits.argmax()))
            return tokens[1:]

        if model.generate(_PROMPT, **settings) != smollm.tokenizer().decode(bare_loop()):
            raise RuntimeError("`generate` and the loop write different texts")
        timers = {
            "A bare loop": wall_clock(bare_loop),
            "`generate`": wall_clock(lambda: model.generate(_PROMPT, **settings)),
            "`stream`": wall_clock(lambda: list(model.stream(_PROMPT, **settings))),
        }
        times = {name: ms / _TOKENS for name, ms in alternate(timers, run.calls * _TURNS).items()}
    run.table("A token of SmolLM2", "By", "ms", f"Ratio (at most {_MOST_RATIO})")
    for name, ms in times.items():
        run.row(name, ms, run.at_most(f"a token by {name}", ms / times["A bare loop"], _MOST_RATIO))
