"""Times calls for checks.py, with whichever vkq the Python that runs this file has.

Each line of the input names a kind of call. Its answer is a line with the seconds of one such call.
"""

import contextlib
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from executorch.runtime import Runtime
from transformers import AutoModelForCausalLM

import vkq
from vkq import recipes

_PROMPT_TOKENS = 32
_SHORT_CALLS = 500  # in one timing, since each takes microseconds


class _Quantize(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> Any:
        return torch.ops.quantized_decomposed.quantize_per_tensor(x, 0.1, 0, -128, 127, torch.int8)


def _loaded(pte: Any) -> Callable[..., object]:
    program = Runtime.get().load_program(pte.buffer)
    method = program.load_method("forward")
    return lambda *args, _keep=program: method.execute(args)


def _mean_seconds(call: Callable[[], object], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def main(model_name: str) -> None:
    torch.set_num_threads(1)
    with contextlib.redirect_stdout(sys.stderr), torch.no_grad():
        model = AutoModelForCausalLM.from_pretrained(model_name, dtype=torch.float32).eval()
        recipes.quantize(model, "8da4w", search=False)
        decoder = _loaded(vkq.export(recipes.export_decoder(model, kv_cache="fp16")))
        x = torch.randn(16)
        quantize = _loaded(vkq.export(_Quantize(), (x,)))
    prompt = torch.arange(_PROMPT_TOKENS)
    decoder(prompt[None] + 100, prompt)
    token = torch.tensor([[100]]), torch.tensor([_PROMPT_TOKENS])
    kinds = {"token": (lambda: decoder(*token), 1), "short": (lambda: quantize(x), _SHORT_CALLS)}
    for line in sys.stdin:
        print(_mean_seconds(*kinds[line.strip()]), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
