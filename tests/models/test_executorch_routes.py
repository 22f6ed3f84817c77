"""vkq behind ExecuTorch's own entry points and LLM operators."""

import pytest
import torch
from executorch.export import ExportRecipe, export
from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401
from executorch.runtime import Runtime
from torch import nn
from torchao.quantization import Int8DynamicActivationInt8WeightConfig, quantize_

import vkq
from support.programs import Function, kernels, load, lower, lower_folded, weight_bytes
from support.reference import codes, relative_error, scales
from tools.cpu_nodes import left_on_the_cpu
from vkq.recipes import VkqRecipeType

pytestmark = pytest.mark.usefixtures("no_gradients")


@pytest.mark.parametrize(
    ("kind", "keywords", "least", "most"),
    [
        (VkqRecipeType.FLOAT, {"gpus": ["mali"]}, 0, 1e-5),
        (VkqRecipeType.STATIC_INT8, {}, 1e-4, 0.05),
        (VkqRecipeType.DYNAMIC_INT8_CODEBOOK4_WEIGHTS, {"group_size": 64}, 0.02, 0.1),
    ],
)
def test_a_recipe_for_executorch_export(kind, keywords, least, most):
    model, x = nn.Sequential(nn.Linear(64, 32)).eval(), torch.randn(4, 64)
    session = export(model, [(x,)], ExportRecipe.get_recipe(kind, **keywords))
    (plan,) = session.get_executorch_program().execution_plan
    assert ([each.id for each in plan.delegates], plan.operators) == (["VkqBackend"], [])
    assert least <= relative_error(load(session.get_pte_buffer())(x)[0], model(x)) < most


@left_on_the_cpu("aten.topk")
def test_several_methods_and_constant_ones():
    layer, x = nn.Linear(256, 256), torch.randn(2, 256)
    with_a_sort = Function(lambda x: (x + 1).topk(3)[0])
    methods = {"first": layer, "second": torch.export.export(layer, (x[:1],)), "third": with_a_sort}
    pte = vkq.export(methods, {"first": (x,), "third": (x,)}, constant_methods={"sizes": [3, 4]})
    assert len(pte.buffer) < 2 * layer.weight.nbytes + 300_000
    assert all(plan.delegates for plan in pte.executorch_program.execution_plan[:3])
    assert relative_error(load(pte.buffer, "first")(x)[0], layer(x)) < 1e-5
    assert relative_error(load(pte.buffer, "second")(x[:1])[0], layer(x[:1])) < 1e-5
    assert torch.equal(load(pte.buffer, "third")(x)[0], with_a_sort(x))
    assert Runtime.get().load_program(pte.buffer).load_method("sizes").execute([]) == [3, 4]
    with pytest.raises(ValueError, match="args must be a dictionary"):
        vkq.export(methods, (x,))


@pytest.mark.parametrize("heads_first", [False, True])
@pytest.mark.parametrize("masked", [False, True])
def test_quantized_attention(heads_first, masked):
    def rows(tokens, heads):
        shape = [1, heads, tokens] if heads_first else [1, tokens, heads]
        return codes([*shape, 16]), codes([*shape, 1], torch.int8, -9, 9), scales(*shape, 1) / 8

    def attend(position, mask, q, qz, qs, k, kz, ks, v, vz, vs):
        start = position[0].item()
        torch._check(start >= 0)
        settings = mask if masked else None, 0.0, not masked, None
        qparams = qz, qs, kz, ks, vz, vs
        return torch.ops.llama.custom_quantized_sdpa(
            q, k, v, start, *settings, *qparams, heads_first
        )

    mask = torch.ones(3, 12).tril(5).log()
    args = [torch.tensor([5]), mask, *rows(3, 4), *rows(12, 2), *rows(12, 2)]
    assert relative_error(load(lower(attend, args))(*args)[0], attend(*args)) < 1e-4


def test_a_cache_update_with_indices():
    def update(new, indices, cache):
        torch.ops.llama.update_cache_with_indices(new, cache, 0, indices)
        return cache * 2

    new, indices, cache = (
        torch.randn(2, 3, 2, 8),
        torch.tensor([[5, 0, 1], [2, 4, 3]]),
        torch.randn(2, 6, 2, 8),
    )
    run = load(lower(update, [new, indices], cache=cache.clone()))
    assert torch.equal(run(new, indices)[0], update(new, indices, cache))
    with pytest.raises(RuntimeError, match="out of range"):
        run(new, indices + 1)


@pytest.mark.parametrize("route", [lower, lower_folded])
def test_torchaos_int8_products_are_fused(route):
    model, x = nn.Sequential(nn.Linear(128, 64), nn.ReLU()), torch.randn(2, 5, 128)
    quantize_(model, Int8DynamicActivationInt8WeightConfig())
    edge = route(model, [x])
    assert kernels(edge) == ["normalize", "matmul"]
    assert weight_bytes(edge) < 128 * 64 * 1.2
    assert relative_error(load(edge)(x)[0], model(x)) < 1e-5


def test_an_integer_product_alone_is_exact():
    x, y = codes([5, 1500], torch.int8, 100, 127), codes([1500, 8], torch.int8, 100, 127)
    assert torch.equal(load(lower(torch._int_mm, [x, y]))(x, y)[0], (x.long() @ y.long()).int())
