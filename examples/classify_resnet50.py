"""Quantizes ResNet-50 to static int8 with PT2E, lowers it to vkq and classifies a photograph."""

import argparse
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from PIL import Image, ImageOps
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from transformers import AutoModelForImageClassification

import vkq
from examples.photos import calibration_photos, open_photo

MODEL = "microsoft/resnet-50"


def pixels(photo: Image.Image) -> torch.Tensor:
    """ImageNet's usual preparation: the central 224 of 256 pixels, normalized."""
    crop = ImageOps.fit(photo, (256, 256), Image.Resampling.BICUBIC).crop((16, 16, 240, 240))
    values = torch.from_numpy(np.array(crop)) / 255
    values = (values - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    return values.permute(2, 0, 1)[None].contiguous()


def quantize(model: torch.nn.Module, batches: Iterable[torch.Tensor]) -> torch.nn.Module:
    calibration = list(batches)
    config = get_symmetric_quantization_config(is_per_channel=True)
    graph = torch.export.export(model, (calibration[0],)).module()
    observed = prepare_pt2e(graph, XNNPACKQuantizer().set_global(config))
    for batch in calibration:
        observed(batch)
    quantized: torch.nn.Module = convert_pt2e(observed)
    return quantized


def print_classes(labels: dict[int, str], device: torch.Tensor, eager: torch.Tensor) -> None:
    def column(logits: torch.Tensor) -> list[str]:
        top = logits[0].softmax(-1).topk(5)
        names = [labels[int(index)].split(",")[0] for index in top.indices]
        return [f"{float(p):6.1%}  {name}" for p, name in zip(top.values, names, strict=True)]

    for left, right in [("vkq", "eager"), *zip(column(device), column(eager), strict=True)]:
        print(f"  {left:<34}{right}")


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
        print(f"device: {vkq.selected_device()}", flush=True)
        model = AutoModelForImageClassification.from_pretrained(MODEL).eval()
    except (OSError, RuntimeError) as error:
        sys.exit(str(error))

    print(f"quantizing {MODEL}", flush=True)
    quantized = quantize(model, map(pixels, calibration_photos()))
    print("lowering", flush=True)
    partitioner = vkq.VkqPartitioner()
    program = torch.export.export(quantized, (image,))
    pte = to_edge_transform_and_lower(program, partitioner=[partitioner]).to_executorch()
    path = options.out / "resnet50.pte"
    path.write_bytes(pte.buffer)
    on_cpu = sorted({refusal.operator for refusal in partitioner.refusals})
    print(f"wrote {path} ({len(pte.buffer) / 1e6:.1f} MB)")
    print(f"on the CPU: {', '.join(on_cpu) or 'nothing'}", flush=True)

    method = Runtime.get().load_program(path).load_method("forward")
    start = time.perf_counter()
    (logits,) = method.execute([image])
    print(f"first call: {(time.perf_counter() - start) * 1e3:,.0f} ms")
    print_classes(model.config.id2label, logits, quantized(image).logits)

    files = [options.out / name for name in ("resnet50_input.npy", "resnet50_logits.npy")]
    np.save(files[0], image.numpy())
    np.save(files[1], logits.numpy())
    print(f"without Python: ./dev run vkq-run {path} --input {files[0]} --expect {files[1]}")


if __name__ == "__main__":
    main()
