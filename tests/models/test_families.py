"""Each family, from a folder through `vkq export`'s quantizing and tracing, to the device."""

import pytest
import torch
from executorch.runtime import Runtime
from torch.utils._pytree import tree_leaves

import vkq
from support.reference import relative_error
from support.transformers import in_pieces
from tools.families import FAMILIES
from vkq._models.options import ExportOptions
from vkq._models.sources import trace_source


@pytest.mark.parametrize("name", FAMILIES)
@torch.no_grad()
def test_each_method_is_one_delegate_and_gives_transformers_answer(name, tmp_path):
    model = FAMILIES[name].tiny()
    model.save_pretrained(tmp_path)
    decoding = {"kv_cache": "fp32", "context": 32} if model.can_generate() else {}
    exported = trace_source(
        str(tmp_path), ExportOptions(scheme="4w", no_calibration=True, **decoding)
    )
    left_out = [warning for warning in exported.warnings if "leaves out" in warning]
    assert all("denoising" in each for each in left_out)  # which only RT-DETR's training uses
    pte = vkq.export(exported.programs, gpus=["software"])
    for plan in pte.executorch_program.execution_plan:
        assert (len(plan.delegates), plan.operators) == (1, [])

    program, results = Runtime.get().load_program(pte.buffer), {}
    for method_name, method in exported.methods.items():
        run, (args, kwargs) = program.load_method(method_name).execute, method.example
        expected, given = tree_leaves(method.original_results()), [*args, *kwargs.values()]
        if method_name == "text_decoder" and "encoder" in results:
            given[1] = results["encoder"][0]
        results[method_name] = run(given)
        for actual, wanted in zip(results[method_name], expected, strict=True):
            assert relative_error(actual, wanted) < 1e-4, method_name
        if "cache_position" in kwargs:  # again from position 0, in pieces and by single tokens
            pieces = in_pieces(lambda *call, run=run: run(call), kwargs["input_ids"], [5, 1, 9, 1])
            assert relative_error(pieces, expected[0]) < 1e-4
