"""From a camera's frame of any size to boxes: resizes, arithmetic on sizes, and suppression."""

import math
from functools import partial

import pytest
import torch
from executorch.exir import EdgeCompileConfig
from torch import nn, randn
from torch.export import Dim
from torch.nn.functional import interpolate, pad

import vkq
from support.programs import assert_each_node_agrees, export, load, lower, lower_folded
from support.reference import assert_close, assert_same
from vkq.nn import non_maximum_suppression

UNVERIFIED = EdgeCompileConfig(_check_ir_validity=False)
SIDES = [{2: Dim("height", min=4, max=120), 3: Dim("width", min=4, max=160)}]
FRAMES = [(30, 50), (120, 160), (49, 7), (4, 4), (98, 103)]


def frame(height, width):
    return torch.randint(256, (1, 3, height, width), dtype=torch.uint8)


# ExecuTorch's verifier rejects torch.sym_max.
@pytest.mark.parametrize("lowering", [partial(lower, config=UNVERIFIED), lower_folded])
def test_floats_that_follow_from_sizes(lowering):
    def model(x):
        height, width = x.shape[2:]
        gains = torch.tensor([width / 640, height / 480, 1.0])[:, None, None]
        clamped = x.float().clamp(max=width * 0.5) - 2.0 / height
        return x * (width / 640), x * gains, clamped / torch.sym_max(width / 7, height / 3)

    run = load(lowering(model, [frame(30, 50)], SIDES))
    for x in (frame(*each) for each in FRAMES):
        assert_close(run(x), model(x))


def test_a_size_times_a_float_passes_executorchs_verifier():
    run = load(lower(lambda x: x * (x.shape[0] * 0.5), [randn(5)], [{0: Dim("length", max=50)}]))
    assert_same(run(torch.ones(50)), torch.full([50], 25.0))


def test_sizes_that_follow_from_floats_are_pythons():
    def model(x):
        length = x.shape[0]
        whole = torch.sym_int(length * (1 / length))  # 0 for 49, by fp64's rounding
        numbers = whole, math.ceil(length / -3), math.floor(length * 0.3), round(length / 2)
        return x[:1] * 0 + torch.tensor(numbers), x * length**-0.5

    run = load(lower_folded(model, [randn(9)], [{0: Dim("length", max=100)}]))
    for length in (1, 5, 7, 49, 100):
        assert_close(run(torch.ones(length)), model(torch.ones(length)))


def test_a_float_does_not_cross_to_a_node_on_the_cpu():
    def model(x):
        return (x * (x.shape[0] / 3)).double().nonzero().sum() + x * (x.shape[0] / 3)

    pte = vkq.export(export(model, [torch.ones(4)], [{0: Dim("length", max=9)}]))
    assert_close(load(pte.buffer)(torch.ones(7)), model(torch.ones(7)))

    def with_a_maximum(x):
        return model(x) * torch.sym_max(x.shape[0] / 3, 2.0)

    with pytest.raises(RuntimeError, match="no CPU kernel for sym_max of floats"):
        vkq.export(export(with_a_maximum, [torch.ones(4)], [{0: Dim("length", max=9)}]))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_an_antialiased_resize_to_a_dynamic_size(mode):
    def model(x):
        x, (height, width) = x.float(), x.shape[2:]
        scale = torch.sym_min(32 / height, 32 / width)
        size = [
            torch.sym_min(torch.sym_max(torch.sym_int(n * scale), 2), 32) for n in (height, width)
        ]
        fitted = interpolate(x, size, mode=mode, antialias=True)
        return (
            pad(fitted, (0, 32 - size[1], 0, 32 - size[0])),
            interpolate(x, scale_factor=0.6, mode=mode, antialias=True),
            interpolate(x, (9, 200), mode=mode, antialias=True, align_corners=True),
        )

    run = load(lower_folded(model, [frame(30, 50)], SIDES))
    for x in (frame(*each) for each in FRAMES):
        torch.testing.assert_close(run(x), list(model(x)), rtol=0, atol=5e-3)


def greedy(boxes, scores, classes, count, most_overlap, least_score):
    """The textbook's loop, in fp64."""

    def overlap(a, b):
        width, height = (max(min(a[d + 2], b[d + 2]) - max(a[d], b[d]), 0) for d in (0, 1))
        areas = sum((each[2] - each[0]) * (each[3] - each[1]) for each in (a, b))
        return width * height and width * height / (areas - width * height)

    boxes, scores, kept = boxes.tolist(), scores.tolist(), []
    for i in sorted((i for i, s in enumerate(scores) if s > least_score), key=lambda i: -scores[i]):
        rivals = [k for k in kept if classes is None or classes[k] == classes[i]]
        if all(overlap(boxes[k], boxes[i]) <= most_overlap for k in rivals):
            kept.append(i)
    return torch.tensor([*kept, *[-1] * count][:count])


def candidates(images, count):
    corners = torch.randint(20, (images, count, 2)).float()
    boxes = torch.cat([corners, corners + torch.randint(12, (images, count, 2))], 2)
    scores = (randn(images, count) * 8).round() / 8  # with ties
    scores[:, ::17] = torch.nan
    return boxes, scores, torch.randint(3, (images, count))


def test_non_maximum_suppression():
    def model(boxes, scores, classes):
        by_class = non_maximum_suppression(boxes, scores, 40, iou_threshold=0.25, classes=classes)
        return by_class, non_maximum_suppression(boxes[0], scores[0], 9, score_threshold=0.5)

    sizes = [{0: Dim("images", max=3), 1: Dim("candidates", max=700)}] * 3
    run = load(lower(model, candidates(2, 5), sizes))
    for images, count in [(1, 1), (3, 129), (2, 700), (1, 0)]:
        boxes, scores, classes = given = candidates(images, count)
        by_class = [greedy(*each, 40, 0.25, -math.inf) for each in zip(*given, strict=True)]
        expected = torch.stack(by_class), greedy(boxes[0], scores[0], None, 9, 0.5, 0.5)
        assert_same(run(boxes, scores, classes), expected)
        assert_same(model(*given), expected)


def test_suppression_names_wrong_arguments():
    with pytest.raises(ValueError, match=r"boxes of \[5, 3\] must be"):
        non_maximum_suppression(randn(5, 3), randn(5), 2)
    with pytest.raises(ValueError, match="count must be at least 1"):
        non_maximum_suppression(randn(5, 4), randn(5), 0)


@torch.no_grad()
def test_a_detector_is_one_delegate_from_a_frame_to_its_boxes():
    class Detector(nn.Module):
        def __init__(self):
            super().__init__()
            self.head = nn.Conv2d(3, 5, 8, stride=8)

        def forward(self, frame):
            height, width, _ = frame.shape
            image = frame.permute(2, 0, 1)[None].float()
            image = interpolate(image, (32, 32), mode="bilinear", antialias=True) / 127.5 - 1
            found = self.head(image).flatten(2)[0].T.sigmoid()
            boxes = torch.cat(
                [found[:, :2] - found[:, 2:4] / 2, found[:, :2] + found[:, 2:4] / 2], 1
            )
            kept = non_maximum_suppression(boxes, found[:, 4], 4, iou_threshold=0.7)
            return boxes[kept] * torch.tensor([width, height, width, height]), kept

    model, example = Detector(), torch.randint(256, (40, 60, 3), dtype=torch.uint8)
    program = export(model, [example], [{0: Dim("h", min=8, max=96), 1: Dim("w", min=8, max=96)}])
    run = load(lower_folded(program))
    for x in (example, torch.randint(256, (96, 11, 3), dtype=torch.uint8)):
        assert_close(run(x), model(x))
    assert_each_node_agrees(program, example)


@torch.no_grad()
def test_bags_of_two_dynamic_sizes():
    model, sizes = nn.EmbeddingBag(50, 12), [{0: Dim("bags", max=8), 1: Dim("members", max=9)}]
    for lowering in (lower, lower_folded):
        run = load(lowering(model, [torch.randint(50, (4, 5))], sizes))
        for indices in (torch.randint(50, shape) for shape in [(8, 9), (8, 1), (1, 2)]):
            assert_close(run(indices), model(indices))
