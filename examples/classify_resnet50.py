"""Quantizes ResNet-50 to static int8 with PT2E, lowers it to vkq and classifies a photograph."""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForImageClassification

import vkq
from examples.photos import calibration_photos, open_photo, pixels, print_classes
from examples.running import load
from vkq.recipes import quantize_static

MODEL = "microsoft/resnet-50"


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "image", nargs="?", help="a photograph (default: the Summer Palace in Beijing)"
    )
    parser.add_argument("--out", type=Path, default=Path("out"), help="folder for the results")
    options = parser.parse_args()
    image = pixels(open_photo(options.image))
    try:
        options.out.mkdir(parents=True, exist_ok=True)
        vkq.selected_device()  # fails now, rather than after the export
        print(f"loading {MODEL}", flush=True)
        model = AutoModelForImageClassification.from_pretrained(MODEL).eval()
    except (OSError, RuntimeError) as error:
        sys.exit(str(error))

    print("quantizing", flush=True)
    quantized = quantize_static(model, map(pixels, calibration_photos()))
    print("lowering", flush=True)
    pte, path = vkq.export(quantized, (image,)), options.out / "resnet50.pte"
    path.write_bytes(pte.buffer)
    print(f"wrote {path}")

    run = load(pte)
    for call in ("first call, which compiles the kernels", "second call"):
        start = time.perf_counter()
        (logits,) = run(image)
        print(f"{call}: {(time.perf_counter() - start) * 1e3:,.0f} ms")
    print_classes(model.config.id2label, logits, quantized(image).logits)

    files = [options.out / name for name in ("resnet50_input.npy", "resnet50_logits.npy")]
    np.save(files[0], image.numpy())
    np.save(files[1], logits.numpy())
    print(f"without Python: ./dev run vkq-run {path} --input {files[0]} --expect {files[1]}")


if __name__ == "__main__":
    main()
