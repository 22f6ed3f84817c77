"""An image model takes its processor's own sizes, or the one that was asked for."""

import json

import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file
from torch.nn import functional as F

import vkq
from support.reference import relative_error
from tools.families import FAMILIES
from vkq._models.checkpoints.loading import load_checkpoint
from vkq._models.data.samples import PHOTOS

PHOTO = Image.open(PHOTOS[0])

pytestmark = pytest.mark.usefixtures("in_a_new_folder", "no_gradients")


def exported(model, processor, **options):
    for each in (model, processor):
        each.save_pretrained("model")
    result = vkq.export_pretrained("model", scheme="float", gpus="software", **options)
    assert (result.report["delegates"], result.report["on_cpu"]) == (1, [])
    return vkq.load(result.save())


def detector():
    size = {"shortest_edge": 96, "longest_edge": 160}
    return FAMILIES["DETR"].tiny(), transformers.DetrImageProcessorPil(size=size), "pred_boxes"


def depth_model():
    backbone = FAMILIES["ViT"].settings | {"model_type": "dinov2", "num_hidden_layers": 2}
    backbone |= {"out_indices": [1, 2], "reshape_hidden_states": False, "initializer_range": 0.2}
    config = transformers.DepthAnythingConfig(
        backbone_config=backbone,
        patch_size=8,
        reassemble_hidden_size=64,
        reassemble_factors=[2, 0.5],
        neck_hidden_sizes=[8, 8],
        fusion_hidden_size=8,
        head_hidden_size=8,
        initializer_range=0.2,
        depth_estimation_type="metric",
    )
    processor = transformers.DPTImageProcessorPil(
        size={"height": 64, "width": 64}, keep_aspect_ratio=True, ensure_multiple_of=8
    )
    return transformers.DepthAnythingForDepthEstimation(config).eval(), processor, "predicted_depth"


@pytest.mark.parametrize("make", [detector, depth_model])
def test_the_file_takes_every_size_of_its_processor(make):
    model, processor, name = make()
    run, shapes = exported(model, processor), set()
    for size in [(640, 427), (300, 600), (200, 200), (50, 30)]:
        pixels = processor(PHOTO.resize(size), return_tensors="pt").pixel_values.contiguous()
        results = run(pixels)
        actual = results[-1] if isinstance(results, list | tuple) else results
        assert relative_error(actual, model(pixels)[name]) < 1e-4
        shapes.add(pixels.shape)
    assert len(shapes) >= 3


def test_a_size_that_was_asked_for(command):
    model = FAMILIES["ViT"].tiny()
    exported(model, transformers.ViTImageProcessorPil(size=32), image_size=(48, 64))
    pixels = transformers.ViTImageProcessorPil(size={"height": 48, "width": 64})(
        PHOTO, return_tensors="pt"
    )
    expected = model(**pixels, interpolate_pos_encoding=True).logits.softmax(-1).max()
    assert vkq.pipeline("model.pte")(PHOTO)[0]["score"] == pytest.approx(float(expected), 1e-4)
    assert "must be such as 224 or 480x640" in command("export model --image-size 4x", status=2)


def timm_resnet18(x):
    """Returns random weights under timm's names, and the logits that its definition gives."""
    weights = {"fc.weight": torch.randn(5, 512), "fc.bias": torch.randn(5)}

    def convolve(x, convolution, norm, width, side, stride):
        weight = torch.randn(width, x.shape[1], side, side) / side / x.shape[1] ** 0.5
        own = {
            n: torch.rand(width) + 0.5 for n in ("running_mean", "running_var", "weight", "bias")
        }
        weights.update(
            {f"{convolution}.weight": weight} | {f"{norm}.{n}": t for n, t in own.items()}
        )
        return F.batch_norm(F.conv2d(x, weight, None, stride, side // 2), **own)

    x = F.max_pool2d(convolve(x, "conv1", "bn1", 64, 7, 2).relu(), 3, 2, 1)
    for stage in range(4):
        for block in range(2):
            at, width, stride = f"layer{stage + 1}.{block}.", 64 << stage, 1 + (stage > 0 == block)
            y = convolve(x, f"{at}conv1", f"{at}bn1", width, 3, stride).relu()
            y = convolve(y, f"{at}conv2", f"{at}bn2", width, 3, 1)
            if stride == 2:
                x = convolve(x, f"{at}downsample.0", f"{at}downsample.1", width, 1, 2)
            x = (x + y).relu()
    return weights, F.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def test_a_classifier_of_timm_keeps_its_head(tmp_path):
    pixels = torch.randn(1, 3, 64, 64)
    weights, expected = timm_resnet18(pixels)
    save_file(weights, "model.safetensors", {"format": "pt"})
    images = {"input_size": [3, 64, 64], "interpolation": "bicubic", "crop_pct": 0.95}
    images |= {"mean": [0.5] * 3, "std": [0.2] * 3}
    config = {"architecture": "resnet18", "num_classes": 5, "pretrained_cfg": images}
    (tmp_path / "config.json").write_text(json.dumps(config | {"label_names": list("abcde")}))
    checkpoint = load_checkpoint(str(tmp_path))
    assert relative_error(checkpoint.model(pixels).logits, expected) < 1e-5
    assert (checkpoint.unused_weights, checkpoint.model.config.id2label[4]) == ([], "e")
    assert checkpoint.image_processor(PHOTO).pixel_values[0].shape == (3, 64, 64)
