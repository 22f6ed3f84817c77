"""What is delegated, and the reasons for what is not. No device is needed."""

import pytest
import torch
from executorch.exir import to_edge_transform_and_lower
from torch.export import Dim

from support.programs import cpu_operators, delegates, export, lower, plans
from support.reference import codes, qd, scales, zeros
from tools.cpu_nodes import left_on_the_cpu
from tools.operator_table import PAGE, operator_table
from vkq import VkqPartitioner

INT8 = (-128, 127, torch.int8)
X = torch.randn(4, 6)


def quantize(x):
    return qd.quantize_per_tensor(x, 0.1, 0, *INT8)


@pytest.mark.parametrize(
    ("model", "args", "dynamic", "reason"),
    [
        (lambda x: x.atan(), [X], None, "no lowering"),
        (quantize, [X], [{0: Dim.AUTO}], "has no upper bound"),
        (quantize, [X], [{0: Dim("rows", max=2**26)}], "1 GiB"),
        (lambda x: qd.quantize_per_tensor(x, 0.0, 0, *INT8), [X], None, "scale is zero"),
        (lambda x: qd.quantize_per_tensor(x, 1.0, 0, 0, 255, torch.int8), [X], None, "range of"),
        (lambda *a: qd.quantize_per_token(*a, *INT8), [X, scales(4), zeros(4)], None, "broadcast"),
        (
            lambda *a: qd.quantize_per_channel(*a, 1, *INT8),
            [X, scales(4).double(), zeros(4)],
            None,
            "4 scales for 6",
        ),
        (lambda x: qd.choose_qparams_per_token(x, torch.int16), [X], None, "int8 only"),
        (lambda x: qd.choose_qparams.tensor(x, 1, 9, 0.1, torch.int8), [X], None, "must hold 0"),
        (lambda x: qd.choose_qparams.tensor(x, 0, 9, 0.1, torch.int8), [X[:0]], None, "empty"),
    ],
)
@left_on_the_cpu("aten.atan")
def test_a_refused_node_stays_on_the_cpu_with_a_reason(model, args, dynamic, reason):
    partitioner = VkqPartitioner(own_kernels=True)
    edge = to_edge_transform_and_lower(export(model, args, dynamic), partitioner=[partitioner])
    (refusal,) = partitioner.refusals
    assert reason in refusal.reason
    assert cpu_operators(edge) == [refusal.operator]
    assert not delegates(edge)


@left_on_the_cpu("aten.atan2")
def test_each_weight_is_dequantized_in_the_delegate_before_its_reader():
    def model(x, **weights):
        for weight in weights.values():
            x = qd.dequantize_per_tensor(quantize(x), 0.1, 0, *INT8)
            x = torch.atan2(x, qd.dequantize_per_tensor(weight, 0.1, 0, *INT8))
        return x

    edge = lower(model, [X], on_cpu=["aten.atan2"] * 3, **{name: codes(X.shape) for name in "abc"})
    assert [len(plan["outputs"]) for plan in plans(edge)] == [2, 2, 2]


def test_weights_stay_packed_and_kernels_are_stored_once():
    def model(scale, first, second):
        return [qd.dequantize_per_channel(q, scale, None, 0, *INT8) for q in (first, second)]

    weights = {"first": codes([512, 1024]), "second": codes([512, 1024], low=-8, high=7)}
    edge = lower(model, [scales(512)], **weights)
    (plan,) = plans(edge)
    assert [kernel["name"] for kernel in plan["kernels"]] == ["dequantize"]
    assert len(edge.to_executorch().buffer) < 1.05 * 512 * 1024 * 1.5


def test_the_docs_list_every_operator():
    assert PAGE.read_text() == operator_table(), "run python -m tools.operator_table"
