import torch
from torch.nn.functional import conv2d, max_pool2d

from support.passes import try_pass
from vkq.backend.emission.emitter import emit_plan
from vkq.backend.fusion.odd_channels import pad_odd_channels


def layers(model):
    weights = {"first": torch.randn(10, 12, 1, 1), "second": torch.randn(10, 10, 3, 3)}
    image = torch.randn(2, 12, 5, 6)
    return try_pass(pad_odd_channels, model, image, **weights)


def test_no_copy_stands_between_the_layers():
    def model(x, first, second):
        # The logarithm would turn a padding of zeros into infinities.
        hidden = conv2d(x, first).abs().log()
        return max_pool2d(conv2d(hidden, second, padding=1) + hidden, 2)

    outcome = layers(model)
    plan = emit_plan(outcome.graph)
    kernels = [d.kernel.name for step in plan.steps for d in step.choices[-1].dispatches]
    assert kernels[1:4] == ["matmul", "matmul", "window"]  # between changes of the dim order


def test_a_reader_of_a_slice_keeps_the_rows_dense():
    def model(x, first, second):
        hidden = conv2d(x, first)
        return conv2d(hidden, second), hidden[:, 3:7].tanh()

    assert not layers(model).changed
