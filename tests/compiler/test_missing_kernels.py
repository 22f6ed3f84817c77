"""No route writes a file that could not load or run, unless it is told to."""

import pytest
import torch
from executorch.exir import EdgeCompileConfig, to_edge, to_edge_transform_and_lower
from torch.export import Dim
from torch.nn.functional import conv3d, interpolate

import vkq
from support.programs import cpu_operators, export
from tools.cpu_nodes import left_on_the_cpu

X = torch.randn(5)

_library = torch.library.Library("vkq_test", "DEF")
_library.define("twice(Tensor x) -> Tensor")
_library.define("twice.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)")
_library.impl("twice", lambda x: x * 2, "CompositeExplicitAutograd")


@pytest.mark.parametrize(
    ("model", "name"),
    [(lambda x: x.igamma(x) + 1, "igamma"), (lambda x: x.histogram(4).hist + 1, "histogram")],
)
def test_an_aten_operator_is_named(model, name):
    with pytest.raises(RuntimeError, match=f"no CPU kernel for aten::{name}.*no lowering.*own_ker"):
        vkq.export(export(model, [X]))


def test_the_application_may_bring_its_own():
    pte = vkq.export(export(lambda x: x.igamma(x) + 1, [X]), own_kernels=True)
    assert [each.name for each in pte.executorch_program.execution_plan[0].operators] == [
        "aten::igamma"
    ]


def test_a_custom_operator_gets_a_warning():
    with pytest.warns(UserWarning, match="vkq_test::twice"):
        vkq.export(export(lambda x: torch.ops.vkq_test.twice(x) + 1, [X]))


def test_an_operator_with_no_out_variant_beside_a_branch():
    def model(x):
        x = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
        return torch.ops.quantized_decomposed.choose_qparams_per_token(x[None], torch.int16)

    with pytest.raises(RuntimeError, match=r"no CPU kernel for .*per_token.*int8 only"):
        vkq.export(export(model, [X]))


def plain_route(program):
    config = EdgeCompileConfig(_check_ir_validity=False)
    partitioners = [vkq.VkqPartitioner()]
    return to_edge_transform_and_lower(program, partitioner=partitioners, compile_config=config)


def shrunk(x, like):
    return interpolate(x, like.shape, mode="bilinear", antialias=True)


@pytest.mark.parametrize(
    ("model", "args", "dynamic", "message"),
    [
        (lambda x: x.igamma(x), [X], None, "aten::igamma"),
        (lambda x: torch.fft.rfft(x).acosh().real, [X], None, "aten::acosh .*complex64.*fails"),
        (lambda x: conv3d(x, x), [torch.ones(1, 1, 2, 2, 2)], None, "aten::convolution .*fails"),
        (
            shrunk,
            [torch.zeros(1, 3, 15, 15, dtype=torch.uint8), torch.zeros(4, 4)],
            [None, {0: Dim("height", min=2, max=9)}],
            "aten::_upsample_bilinear2d_aa .*uint8.*is wrong",
        ),
        (
            shrunk,
            [torch.zeros(1, 3, 15, 15), torch.zeros(4, 4)],
            [None, {0: Dim("height", min=2, max=9)}],
            "aten::_upsample_bilinear2d_aa with a result of dynamic size",
        ),
        (lambda x: x % 2**32, [torch.ones(4).long()], None, "aten::remainder .*int64.*is wrong"),
    ],
)
@left_on_the_cpu("aten.convolution")
@left_on_the_cpu("aten._upsample_bilinear2d_aa")
def test_the_plain_route_leaves_no_node_to_a_kernel_that_is_missing_or_wrong(
    model, args, dynamic, message
):
    with pytest.raises(RuntimeError, match=f"no CPU kernel for {message}"):
        plain_route(export(model, args, dynamic))


def counted(x):
    return torch.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x * 2), (torch.tensor(0), x))


@pytest.mark.parametrize("route", [vkq.export, plain_route])
def test_what_executorch_cannot_hold_is_refused_with_its_cause(route):
    with pytest.raises(ValueError, match="has 17 dimensions, and ExecuTorch's limit is 16"):
        route(export(lambda x: x + 1, [torch.ones([1] * 17)]))
    with pytest.raises(ValueError, match="cannot run torch's while_loop"):
        route(export(counted, [X]))
    with pytest.raises(ValueError, match=r"dimension 0 of .* has the bound 2147483648"):
        route(export(torch.relu, [X], [{0: Dim("n", max=2**31)}]))


def test_the_route_by_to_backend_is_checked_too():
    def lowered(model, x):
        config = EdgeCompileConfig(_check_ir_validity=False)
        return to_edge(export(model, [x]), compile_config=config).to_backend(vkq.VkqPartitioner())

    assert cpu_operators(lowered(torch.relu, X)) == []
    with pytest.raises(RuntimeError, match="no CPU kernel for aten::igamma"):
        lowered(lambda x: x.igamma(x), X)
    with pytest.raises(ValueError, match="training mode"):
        lowered(torch.nn.BatchNorm1d(5), torch.randn(3, 5))
