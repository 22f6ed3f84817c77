"""Classifies a photograph with ViT-Base at 4-bit weights, in one delegate."""

import argparse
import time

import torch
from transformers import AutoModelForImageClassification

import vkq
from examples.photos import open_photo, pixels, print_classes
from examples.running import load, relative_error
from vkq.recipes import quantize

MODEL = "google/vit-base-patch16-224"


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", help="a photograph (default: a sample)")
    image = pixels(open_photo(parser.parse_args().image), mean=[0.5] * 3, deviation=[0.5] * 3)
    model = AutoModelForImageClassification.from_pretrained(MODEL).eval()
    quantize(model, "4w")
    run = load(vkq.export(model, (image,)))

    run(image)
    start = time.perf_counter()
    (logits,) = run(image)
    print(f"second call: {(time.perf_counter() - start) * 1e3:,.0f} ms")
    eager = model(image).logits
    print(f"from quantized eager: {relative_error(logits, eager):.2g}")
    print_classes(model.config.id2label, logits, eager)


if __name__ == "__main__":
    main()
