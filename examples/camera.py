"""From a camera's frame of any size to its boxes, in one delegate: python -m examples.camera"""

import random
from pathlib import Path

import torch
from PIL import Image, ImageDraw
from torch import Tensor, nn
from torch.export import Dim

import vkq
from examples.shape_detector import CLASSES, SIDE, cell_centres, random_frame, trained_detector
from vkq import recipes


class Camera(nn.Module):
    """Takes bytes of [height, width, 3]. Gives ten boxes in pixels, their scores and their classes.

    The best come first, and a place with no box has a score of 0.
    """

    def __init__(self, detector: nn.Module) -> None:
        super().__init__()
        self.detector, self.centres = detector, cell_centres()

    def forward(self, frame: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        height, width, _ = frame.shape
        image = frame.permute(2, 0, 1)[None].float()
        image = nn.functional.interpolate(image, (SIDE, SIDE), mode="bilinear", antialias=True)
        found = self.detector(image / 127.5 - 1)[0].flatten(1).T

        corners = torch.cat([self.centres - found[:, :2], self.centres + found[:, 2:4]], 1)
        boxes = corners * torch.tensor([width, height, width, height])
        scores, classes = found[:, 4:].sigmoid().max(1)
        kept = vkq.nn.non_maximum_suppression(boxes, scores, 10, score_threshold=0.5)
        return boxes[kept], torch.where(kept >= 0, scores[kept], 0.0), classes[kept]


print("training a detector of discs and squares", flush=True)
camera = recipes.quantize(Camera(trained_detector()).eval(), "8w")
frame, shapes = random_frame(640, 480, random.Random(1))
sizes = {0: Dim("height", min=16, max=1080), 1: Dim("width", min=16, max=1920)}
program = vkq.export(camera, (frame,), [sizes])
Path("out").mkdir(exist_ok=True)
program.save("out/camera.pte")

boxes, scores, classes = vkq.load("out/camera.pte")(frame)
picture = Image.fromarray(frame.numpy())
draw = ImageDraw.Draw(picture)
for box, score, kind in zip(boxes.tolist(), scores.tolist(), classes.tolist(), strict=True):
    if score > 0:
        caption = f"{CLASSES[kind]} {score:.2f}"
        draw.rectangle(box, outline="red", width=3)
        draw.text((box[0] + 6, box[1] + 4), caption, "red", font_size=18)
        print(f"{caption} at {[round(each) for each in box]}")
picture.save("out/boxes.png")
print("wrote out/camera.pte and out/boxes.png")
