"""vkq.export writes no file that could not load, unless it is told to."""

import pytest
import torch

import vkq
from support.programs import export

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
