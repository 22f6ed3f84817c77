"""A part of a model, or its task, is never lost in silence."""

import pytest
import torch
import transformers

from support.transformers import SMALL
from tools.families import FAMILIES
from vkq._models.options import ExportOptions
from vkq._models.sources import trace_source


@pytest.fixture
def trace(tmp_path):
    def save_and_trace(model, **options):
        model.save_pretrained(tmp_path)
        return trace_source(str(tmp_path), ExportOptions(scheme="float", **options))

    return save_and_trace


def test_a_head_that_the_model_has_no_use_for(trace):
    model = FAMILIES["ViT"].tiny()
    model.extra_head = torch.nn.Linear(4, 4)
    with pytest.raises(ValueError, match=r'would lose extra_head.bias.*`leave_out="extra_head"`'):
        trace(model)
    assert trace(model, leave_out="extra_head").warnings == []
    with pytest.raises(ValueError, match="`leave_out` classifier names no part"):
        trace(model, leave_out=["extra_head", "classifier"])


def test_a_tower_of_audio(trace):
    audio = {"d_model": 32, "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 8}
    config = transformers.Qwen2AudioConfig(
        audio_config=audio, text_config=FAMILIES["Llama"].settings
    )
    with pytest.raises(ValueError, match=r"would lose .*audio_tower"):
        trace(transformers.Qwen2AudioForConditionalGeneration(config))


def test_a_vision_tower_stays_unless_it_is_left_out(trace):
    model = FAMILIES["SmolVLM"].tiny()
    with pytest.raises(ValueError, match=r"would lose model.vision_model: `context` must be above"):
        trace(model, context=4)
    assert list(trace(model, context=4, leave_out="vision_model").methods) == ["forward"]


@pytest.mark.parametrize(
    ("name", "task"), [("Sam", "mask-generation"), ("Vits", "text-to-waveform"), ("Mimi", "codec")]
)
def test_an_unsupported_task_is_named_before_any_weight_is_read(name, task, command, tmp_path):
    getattr(transformers, f"{name}Config")(architectures=[f"{name}Model"]).save_pretrained(tmp_path)
    message = command(f"export {tmp_path} -o {tmp_path}/m.pte", status=2)
    assert f"does not support the task of {name}Model" in message
    assert task in message


def test_a_model_that_needs_more_than_its_kind_gives_it(trace):
    backbone = SMALL | {"model_type": "vitpose_backbone", "num_experts": 2, "part_features": 8}
    model = transformers.VitPoseForPoseEstimation(
        transformers.VitPoseConfig(backbone_config=backbone)
    )
    with pytest.raises(ValueError, match="does not support VitPoseForPoseEstimation"):
        trace(model, image_size=(256, 192))


def test_a_projection_of_images_beside_the_language_model(trace):
    text = FAMILIES["Llama"].settings | {"model_type": "llama"}
    model = transformers.FuyuForCausalLM(transformers.FuyuConfig(text_config=text))
    with pytest.raises(ValueError, match=r"would lose model.vision_embed_tokens"):
        trace(model, context=8)


@pytest.mark.parametrize("family", ["Gemma 3", "Qwen3-VL"])
def test_the_task_of_text_alone_needs_no_tower(family, trace):
    traced = trace(FAMILIES[family].tiny(), context=8, task="text-generation")
    assert list(traced.methods) == ["forward"]


def test_a_table_that_an_encoder_decoder_never_reads_is_no_loss(trace):
    traced = trace(FAMILIES["BART"].tiny(tie_word_embeddings=False))
    assert list(traced.methods) == ["encoder", "text_decoder"]
