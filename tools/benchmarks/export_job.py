"""Prints the processor seconds of one export: export_job.py MODEL ROUTE.

It uses only public names and runs on its own, so that an earlier release can run it too.
"""

import os
import sys
from collections.abc import Callable
from functools import partial

import torch
import transformers
from executorch.exir import to_edge_transform_and_lower
from torch.export import Dim, ExportedProgram

import vkq
from vkq import recipes


def _smollm() -> Callable[[], ExportedProgram]:
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    return partial(recipes.export_decoder, recipes.quantize(model, "8da4w"))


def _minilm() -> Callable[[], ExportedProgram]:
    model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()
    recipes.quantize(model, "8da4w")
    tokens = torch.randint(1000, (2, 16))
    sizes = {0: Dim("batch", max=8), 1: Dim("tokens", max=128)}
    args = tokens, torch.ones_like(tokens)
    return partial(torch.export.export, model, args, dynamic_shapes=(sizes, sizes))


def _resnet() -> Callable[[], ExportedProgram]:
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    image = torch.randn(1, 3, 224, 224)
    return partial(torch.export.export, recipes.quantize_static(model.eval(), [image]), (image,))


# Each loads and quantizes a model, and returns the function that traces it.
_MODELS = {"SmolLM2": _smollm, "MiniLM": _minilm, "ResNet-50": _resnet}


def _processor_seconds() -> float:
    """With those of child processes, such as flatc."""
    spent = os.times()
    return spent.user + spent.system + spent.children_user + spent.children_system


@torch.no_grad()
def main(model: str, route: str) -> None:
    torch.set_num_threads(1)
    trace = _MODELS[model]()
    if route == "export":
        start = _processor_seconds()
        vkq.export(trace())
    else:
        program = trace()
        start = _processor_seconds()
        to_edge_transform_and_lower(program, partitioner=[vkq.VkqPartitioner()])
    print(_processor_seconds() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
