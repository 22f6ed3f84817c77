"""How near the tuner comes to the best tuning, when it starts from a phone's."""

import tempfile
import time
from collections.abc import Iterator
from functools import partial

import torch
from transformers import AutoModel

import vkq
from examples import semantic_search
from tools.benchmarks.measure import Run, alternate, wall_clock
from tools.benchmarks.networks import resnet
from tools.benchmarks.peers import load
from tools.benchmarks.transformers import smollm_program
from vkq.backend.target.tuning import TUNINGS
from vkq.recipes import quantize, quantize_static


def from_the_mobile_tuning(run: Run) -> None:
    columns = ["Mobile tuning", "Tuned", "Best tuning", "Which", "Ratio (at most 1.1)", "Tuning, s"]
    run.table("Tuned from the mobile tuning, ms", "Work", *columns)
    for name, pte, args in _work(run):
        with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryDirectory() as cache:
            methods = {
                each.name: load(pte, VKQ_TUNING=each.name, VKQ_PIPELINE_CACHE=empty)
                for each in TUNINGS
            }
            start = time.perf_counter()
            load(pte, VKQ_TUNING="mobile", VKQ_PIPELINE_CACHE=cache, VKQ_TUNE="1")(*args)
            seconds = time.perf_counter() - start
            methods["tuned"] = load(pte, VKQ_TUNING="mobile", VKQ_PIPELINE_CACHE=cache)
        times = alternate({k: wall_clock(partial(m, *args)) for k, m in methods.items()}, run.calls)
        tuned = times.pop("tuned")
        best = min(times, key=times.__getitem__)
        ratio = run.at_most(f"tuning {name}", tuned / times[best], 1.1)
        run.row(name, times["mobile"], tuned, times[best], best, ratio, seconds)


def _work(run: Run) -> Iterator[tuple[str, bytes, list[torch.Tensor]]]:
    tokens, image = torch.randint(1000, 20_000, (1, 64)), torch.randn(1, 3, 224, 224)
    text = [tokens, torch.ones_like(tokens)]

    def minilm() -> bytes:
        model = quantize(AutoModel.from_pretrained(semantic_search.MODEL).eval(), "8da4w")
        return bytes(vkq.export(model, text).buffer)

    def network() -> bytes:
        return bytes(vkq.export(quantize_static(resnet(), [image]), [image]).buffer)

    yield "MiniLM, 64 tokens", run.program("minilm vkq", minilm), text
    yield "ResNet-50", run.program("ResNet-50 vkq", network), [image]
    yield "SmolLM2, token 513", smollm_program(run), [tokens[:, :1].clone(), torch.tensor([512])]
