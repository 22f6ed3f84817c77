"""The usual route spares ExecuTorch some tracing, and changes nothing else."""

import gc
from unittest.mock import patch

import torch
from executorch.exir import to_edge_transform_and_lower
from torch.export import Dim, ExportedProgram
from torch.fx.experimental.proxy_tensor import make_fx
from torchao.quantization import quant_primitives

from support.programs import Function, export, load, lower
from support.reference import assert_close, assert_same
from vkq import VkqPartitioner, recipes

ROWS = ({0: Dim("rows", max=8)},)


def layers(count):
    linears = (torch.nn.Linear(32, 32) for _ in range(count))
    return recipes.quantize(torch.nn.Sequential(*linears), "8da4w").requires_grad_(False)


def counted(owner, name):
    return patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


def test_a_program_that_reads_a_size_is_decomposed_once():
    with counted(ExportedProgram, "run_decompositions") as decompositions:
        edge = lower(lambda x: x + x.shape[0], [torch.ones(2, 3)], ROWS)
    assert decompositions.call_count == 1
    assert_same(load(edge)(torch.zeros(5, 3))[0], torch.full((5, 3), 5.0))


def test_torchaos_composites_do_not_run_again_in_each_pass():
    model, x = layers(4), torch.randn(3, 32)
    with counted(quant_primitives, "_quantize_affine_no_dtype_cast") as composite:
        edge = lower(model, [x], ROWS)
    assert 0 < composite.call_count < 30  # a dozen passes would make it 4 each
    assert_close(load(edge)(x)[0], model(x))


def test_torchaos_operators_still_decompose_for_others():
    model, x = layers(1), torch.randn(3, 32)
    expected = model(x)
    lower(model, [x], ROWS)
    traced = make_fx(model)(x)
    assert "torchao" not in traced.code
    assert_same(traced(x), expected)
    assert_same(model(x), expected)


def test_a_lowering_leaves_pytorchs_and_torchaos_tables_as_they_were():
    def registered():
        kernels = torch._C._dispatch_dump("torchao::quantize_affine")
        return kernels, dict(torch.utils._pytree.SUPPORTED_SERIALIZED_TYPES)

    gc.collect()
    before, partitioner, x = registered(), VkqPartitioner(), torch.randn(3, 32)
    program = export(torch.nn.Sequential(layers(1), Function(lambda y: y.topk(2))), [x])
    to_edge_transform_and_lower(program, partitioner=[partitioner]).to_executorch()
    assert registered() == before
    assert program.module()(x).indices.shape == (3, 2)
