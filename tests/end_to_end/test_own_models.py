"""A user's own module keeps its bounds, its state and its weights, or export says why not."""

import copy
import gc
import weakref

import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.export import ExportRecipe
from executorch.export import export as export_by_recipe
from torch import nn
from torch.export import Dim

import vkq
from support.programs import delegates, export, load, lower, lower_folded, plans
from support.reference import assert_close, relative_error
from tools.cpu_nodes import left_on_the_cpu
from vkq import recipes
from vkq._export import lowering


def plain(model, args, dynamic=None):
    return lower(model, args, dynamic).to_executorch()


def with_etrecord(model, args, dynamic):
    program = export(model, args, dynamic)
    return lowering.lower(program, vkq.VkqPartitioner(), etrecord=True).to_executorch()


def with_a_cpu_node(model, args, dynamic):
    with left_on_the_cpu("aten.tanh"):
        pte = vkq.export(model, args, dynamic)
    assert pte.executorch_program.execution_plan[0].operators
    return pte


@pytest.mark.parametrize(
    ("route", "layer", "example", "dimension", "bound"),
    [
        (plain, nn.Conv2d, (2, 4, 8, 8), 0, 512),
        (plain, nn.Conv1d, (1, 4, 8), 2, 16000),
        (with_etrecord, nn.ConvTranspose2d, (2, 4, 8, 8), 0, 512),
        (with_a_cpu_node, nn.Conv2d, (1, 4, 8, 8), 3, 2000),
    ],
)
def test_a_dimension_keeps_the_bound_that_was_asked_for(route, layer, example, dimension, bound):
    model = nn.Sequential(layer(4, 4, 3), nn.Tanh()).requires_grad_(False)
    dynamic = ({dimension: Dim("size", min=4 if dimension else 1, max=bound)},)
    run = load(route(model, (torch.randn(example),), dynamic).buffer)
    x = torch.randn([bound if d == dimension else size for d, size in enumerate(example)])
    assert_close(run(x), model(x))


def test_a_bound_that_another_backend_has_cut_is_named():
    dynamic = ({0: Dim("batch", max=512)},)
    program = export(nn.Conv2d(4, 4, 3), [torch.randn(2, 4, 8, 8)], dynamic)
    to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()]).to_executorch()
    with pytest.raises(ValueError, match=r"dimension 0 of 'input' was exported for 0 to 512"):
        vkq.export(program)


@pytest.mark.parametrize("route", [vkq.export, plain, recipes.quantize_static])
@pytest.mark.parametrize(
    ("layer", "effect"),
    [
        (nn.BatchNorm1d(4), "normalizes by each batch"),
        (nn.InstanceNorm1d(4, track_running_stats=True), "normalizes by each batch"),
        (nn.TransformerEncoderLayer(6, 2, 8), "drops values at random"),
    ],
)
def test_a_model_in_training_mode_is_refused(route, layer, effect):
    with pytest.raises(ValueError, match=rf"in training mode, so .* {effect}.*model\.eval\(\)"):
        route(layer, (torch.randn(3, 4, 6),))


def test_stochastic_depth_in_training_mode_is_refused():
    class DropPath(nn.Module):
        def forward(self, x):
            return 2 * x * (0.5 + torch.rand(len(x), 1)).floor() if self.training else x + 0

    model, x = nn.Sequential(nn.Linear(4, 4), DropPath()), torch.randn(5, 4)
    with pytest.raises(ValueError, match=r"drops paths at random.*model\.eval\(\)"):
        vkq.export(model, (x,))
    assert_close(load(vkq.export(model.eval(), (x,)).buffer)(x), model(x))


def test_training_mode_that_changes_nothing_is_no_fault():
    model = nn.Sequential(nn.BatchNorm1d(4, track_running_stats=False), nn.Dropout(0))
    x = torch.randn(5, 4)
    assert_close(load(lower_folded(model, [x]))(x), model(x))


class Accumulator(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 8)
        self.register_buffer("h", torch.zeros(1, 8))

    def forward(self, x):
        return self.linear(self.h.add_(x))


def by_weights(model, x):
    return vkq.export(recipes.quantize(model, "8w", calibration=x), (x,)).buffer


def by_static_int8(model, x):
    return vkq.export(recipes.quantize_static(model, [(x,), (x,)]), (x,)).buffer


def by_executorchs_recipe(model, x):
    recipe = ExportRecipe.get_recipe(recipes.VkqRecipeType.STATIC_INT8)
    return export_by_recipe(model, [(x,)], recipe).get_pte_buffer()


@pytest.mark.parametrize("route", [by_weights, by_static_int8, by_executorchs_recipe])
def test_calibration_leaves_nothing_in_the_state(route):
    model, x = Accumulator().eval(), torch.ones(1, 8)
    expected = model.linear(x).detach()
    (first,) = load(route(model, x))(x)
    assert not model.h.any()
    assert relative_error(first, expected) < 0.03


def test_calibration_leaves_attributes_and_replaced_buffers_as_they_were():
    class Counter(Accumulator):
        def forward(self, x):
            self.h = self.h + x
            self.calls, self.last = self.calls + 1, x
            self.history.append(x)
            return self.linear(self.h)

    model = Counter()
    model.calls, model.history = 0, []
    recipes.quantize(model, "8w", calibration=torch.ones(1, 8))
    assert (model.calls, model.history, hasattr(model, "last")) == (0, [], False)
    assert model.training
    assert not model.h.any()


def test_calibration_restores_frozen_parameters_and_tensors_in_containers():
    class Counter(Accumulator):
        def forward(self, x):
            return self.linear(self.frozen.add_(x) + self.nested["layers"][0].add_(x))

    model = Counter()
    model.frozen = nn.Parameter(torch.zeros(1, 8), requires_grad=False)
    model.nested = {"layers": [torch.zeros(1, 8)]}
    recipes.quantize(model, "8w", calibration=torch.ones(1, 8))
    assert not model.frozen.any()
    assert not model.nested["layers"][0].any()


def test_static_int8_takes_several_arguments():
    model, x = nn.Bilinear(4, 4, 3).eval(), torch.randn(5, 4)
    for batch in ((x, x + 1), {"input1": x, "input2": x + 1}):
        quantized = recipes.quantize_static(model, [batch])
        actual = quantized(*batch) if isinstance(batch, tuple) else quantized(**batch)
        assert relative_error(actual.detach(), model(x, x + 1).detach()) < 0.05


@torch.no_grad()
def test_a_write_to_a_quantized_weight_is_not_lost():
    layer = recipes.quantize(nn.Sequential(nn.Linear(32, 4)), "8w")[0]
    delta, before = torch.randn(4, 32), layer.weight.clone()

    def as_peft_merges():
        layer.weight.data += delta

    def by_new_data():
        layer.weight.data = before + delta

    def by_index():
        layer.weight[0] = 1

    others = (
        lambda: layer.weight.T[0].zero_(),
        lambda: nn.init.normal_(layer.weight),
        lambda: torch.add(before, delta, out=layer.weight.detach()),
    )
    for write in (as_peft_merges, by_new_data, by_index, *others):
        with pytest.raises(RuntimeError, match="a write to it would be lost"):
            write()
    layer.weight = copy.deepcopy(layer.weight).add_(delta)
    assert relative_error(layer.weight, before + delta) < 0.01


def test_each_step_of_a_stack_lists_only_its_own_operators():
    edge = lower_folded(lambda x: torch.stack([x[i] * 2 for i in range(30)]), [torch.randn(30, 4)])
    for step in plans(edge)[0]["steps"]:
        assert sorted(step["operators"]) == ["aten.cat", "aten.mul.Tensor"]
        assert len(step["debug_handles"]) == 2


def test_the_inspector_finds_no_neighbour_under_a_step():
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.MaxPool2d(2), nn.Conv2d(8, 8, 3)).eval()
    x = torch.randn(1, 3, 12, 12)
    edge = lower(recipes.quantize_static(model, [x]), [x])
    nodes = delegates(edge)[0].original_module.graph.nodes
    layers = {n.meta["debug_handle"]: n.name for n in nodes if n.name.startswith("aten_")}
    for step in plans(edge)[0]["steps"]:
        assert [layers[each] for each in step["debug_handles"] if each in layers] == [step["node"]]


@pytest.mark.parametrize("route", [vkq.export, plain])
def test_an_export_keeps_no_weights_alive(route):
    def exported_weight():
        model = nn.Linear(64, 64)
        route(model, (torch.randn(1, 64),))
        return weakref.ref(model.weight.untyped_storage())

    weight = exported_weight()
    gc.collect()
    assert weight() is None


def test_a_dimension_that_is_a_multiple():
    def shares(x):
        sums = torch.nn.functional.max_pool2d(x, 3, 2, 1)[:, 0].cumsum(1)
        return sums / sums[:, -1:]

    sides = {2: 16 * Dim("height", min=2, max=9), 3: 16 * Dim("width", min=2, max=9)}
    run, x = (
        load(vkq.export(export(shares, [torch.ones(1, 3, 64, 96)], [sides])).buffer),
        torch.rand(1, 3, 128, 32),
    )
    torch.testing.assert_close(run(x)[0], shares(x))
    with pytest.raises(RuntimeError, match="is 100, but the other inputs make it 96"):
        run(torch.rand(1, 3, 100, 32))


def test_a_multiple_that_the_model_has_fixed_is_refused():
    def resized(x):
        return torch.nn.functional.interpolate(x, int(x.shape[2] // 8 * 8))

    program = export(resized, [torch.ones(1, 1, 64)], [{2: 8 * Dim("blocks", min=2, max=9)}])
    with pytest.raises(ValueError, match="has fixed a size that follows from it at 64"):
        vkq.export(program)
