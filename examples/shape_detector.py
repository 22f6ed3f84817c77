"""A small detector of discs and squares, which stands for your own in examples/camera.py.

It trains in seconds, on frames that it draws itself.
"""

import random
from typing import TypeAlias

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor, nn
from torch.nn import functional

CLASSES = ("disc", "square")
SIDE, CELLS = 64, 8  # the network's input, and its grid

Shape: TypeAlias = tuple[list[int], int]  # its box, and its class


def random_frame(width: int, height: int, generator: random.Random) -> tuple[Tensor, list[Shape]]:
    """Returns bytes of [height, width, 3], with a shape in three of its quarters."""
    image = Image.new("RGB", (width, height), tuple(generator.choices(range(80), k=3)))
    draw, shapes = ImageDraw.Draw(image), []
    for quarter in generator.sample(range(4), 3):
        size, kind = generator.uniform(0.2, 0.35), generator.randrange(2)
        left, top = (start / 2 + generator.uniform(0, 0.48 - size) for start in divmod(quarter, 2))
        corners = left * width, top * height, (left + size) * width, (top + size) * height
        box = [round(each) for each in corners]
        (draw.rectangle if kind else draw.ellipse)(
            box, tuple(generator.choices(range(140, 256), k=3))
        )
        shapes.append((box, kind))
    return torch.from_numpy(np.array(image)), shapes


def cell_centres() -> Tensor:
    """Returns each cell's (x, y), as a share of the image."""
    steps = (torch.arange(CELLS) + 0.5) / CELLS
    return torch.cartesian_prod(steps, steps).flip(1)


def trained_detector(steps: int = 600) -> nn.Module:
    """From normalized images to [images, 6, CELLS, CELLS].

    A cell gives its distances to a box's left, top, right and bottom, and a logit for each class.
    """
    torch.manual_seed(0)
    layers: list[nn.Module] = []
    for inputs, outputs, stride in [(3, 8, 2), (8, 16, 2), (16, 32, 2), (32, 32, 1)]:
        layers += [nn.Conv2d(inputs, outputs, 3, stride, 1), nn.BatchNorm2d(outputs), nn.ReLU()]
    network, generator = nn.Sequential(*layers, nn.Conv2d(32, 6, 1)), random.Random(0)
    optimizer = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, steps)
    for _ in range(steps):
        frames, shapes = zip(*(random_frame(SIDE, SIDE, generator) for _ in range(16)), strict=True)
        found = network(torch.stack(frames).permute(0, 3, 1, 2) / 127.5 - 1).flatten(2).mT
        wanted = torch.stack([_targets(each) for each in shapes])
        has_shape = wanted[..., 4:].any(-1)
        loss = functional.l1_loss(found[has_shape][:, :4], wanted[has_shape][:, :4])
        loss = loss + 5 * functional.binary_cross_entropy_with_logits(
            found[..., 4:], wanted[..., 4:]
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    return network.eval()


def _targets(shapes: list[Shape]) -> Tensor:
    """The cells near a shape's middle answer for it."""
    centres, targets = cell_centres(), torch.zeros(CELLS * CELLS, 6)
    for box, kind in shapes:
        low, high = (torch.tensor(box) / SIDE).split(2)
        is_near = ((centres - (low + high) / 2).abs() < 0.8 / CELLS).all(1)
        targets[is_near, :4] = torch.cat([centres - low, high - centres], 1)[is_near]
        targets[is_near, 4 + kind] = 1
    return targets
