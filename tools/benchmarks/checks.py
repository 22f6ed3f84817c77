"""What a decoder's checks of its positions cost."""

from functools import partial
from typing import Any
from unittest.mock import patch

import torch

import vkq
from tools.benchmarks import smollm
from tools.benchmarks.measure import Run, alternate, wall_clock
from tools.benchmarks.peers import load
from vkq import recipes
from vkq._models.caches.positions import Positions

_MOST_RATIO = 1.05
_PROMPT_TOKENS = 32
_TURNS = 50  # for each of --calls. A few percent show above the noise only in hundreds of turns.


def overhead(run: Run) -> None:
    model = recipes.quantize(smollm.pretrained(), "8da4w", search=False)
    decoders = {"With the checks": _loaded(model)}
    with (
        patch.object(Positions, "checked", lambda _self, given: given),
        patch.object(Positions, "advance", lambda _self, _positions: None),
    ):
        decoders["Without"] = _loaded(model)
    token = torch.tensor([[100]]), torch.tensor([_PROMPT_TOKENS])
    timers = {name: wall_clock(partial(each, *token)) for name, each in decoders.items()}
    checked, unchecked = alternate(timers, run.calls * _TURNS).values()
    run.table("The cost of checks, ms", "Work", *decoders, f"Ratio (at most {_MOST_RATIO})")
    verdict = run.at_most("the checks", checked / unchecked, _MOST_RATIO)
    run.row(f"SmolLM2, token {_PROMPT_TOKENS + 1}", checked, unchecked, verdict)


def _loaded(model: Any) -> Any:
    decoder = load(bytes(vkq.export(recipes.export_decoder(model, kv_cache="fp16")).buffer))
    smollm.fill_cache(decoder, _PROMPT_TOKENS)
    return decoder
