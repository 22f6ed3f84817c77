import torch
from torch.nn import functional as F

from support.passes import try_pass, weights
from tools.random_graphs.program import decoded
from vkq.backend.fusion.siblings import join_siblings


def two_layers(second_source, columns=8):
    def model(x, codes, scales, other_codes, other_scales):
        first = F.linear(x, decoded(codes, scales), scales[:, 0])
        return first, F.linear(second_source(x), decoded(other_codes, other_scales))

    others = {f"other_{name}": each for name, each in weights(columns, 8).items()}
    return try_pass(join_siblings, model, torch.randn(3, 8), **weights(4, 8), **others)


def test_layers_of_one_source_share_a_task():
    (task,) = two_layers(lambda x: x).graph.tasks
    assert [result.shape for result in task.results] == [(3, 4), (3, 8)]


def test_another_view_of_the_source_is_left():
    assert not two_layers(lambda x: x.flip(0)).changed


def test_a_layer_that_ends_inside_a_quad_is_left():
    assert not two_layers(lambda x: x, columns=7).changed
