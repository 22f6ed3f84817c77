"""With no scheme, an export keeps its task's answer. A given scheme is obeyed, and measured."""

import pytest
import torch
import transformers

import vkq
from support.transformers import byte_tokenizer, text_decoder
from tools.families import FAMILIES
from vkq._models.measures.boxes import Boxes
from vkq._models.measures.distributions import Classes
from vkq._models.measures.transcripts import Transcripts
from vkq._models.options import ExportOptions
from vkq._models.sources import trace_source

SHAPE = {"context": 48, "no_calibration": True, "gpus": "software"}

pytestmark = pytest.mark.usefixtures("in_a_new_folder", "no_gradients")


def test_the_costliest_layer_is_widened_until_the_file_is_close(command):
    model = text_decoder(initializer_range=0.02)
    model.lm_head.weight.mul_(600)
    model.model.embed_tokens.weight.normal_().sign_()  # which four bits hold exactly
    model.save_pretrained("model")
    byte_tokenizer().save_pretrained("model")
    report = command("export model -o m.pte --context 48 --no-calibration --gpus software --json")
    assert report["widened"] == {"lm_head": "8da8w"}
    assert (report["kv_cache"], report["precision"], report["warnings"]) == ("fp16", "fp32", [])
    assert report["distance"]["kl"] <= report["distance"]["bounds"]["kl"] == 0.15

    tokens = torch.randint(259, (1, 40))
    p = model(tokens).logits.log_softmax(-1)
    q = vkq.load("m.pte")(tokens, torch.arange(40)).log_softmax(-1)
    assert (p.exp() * (p - q)).sum(-1).mean() < 0.15
    obeyed = trace_source("model", ExportOptions(scheme="8da4w", **SHAPE))
    assert (obeyed.widened, obeyed.distance["kl"] > 0.15) == ({}, True)
    assert "beyond its bound of 0.15" in obeyed.warnings[0]


def test_the_figures_include_fp16():
    model = text_decoder()
    model.model.layers[0].mlp.down_proj.weight.mul_(3e4)
    model.save_pretrained("model")
    with pytest.raises(ValueError, match=r"down_proj gives .*e\+0[56], and fp16 saturates"):
        trace_source("model", ExportOptions(precision="fp16", **SHAPE))
    obeyed = trace_source("model", ExportOptions(precision="fp16", scheme="float", context=8))
    assert obeyed.distance["kl"] > 0.15
    assert "fp16 saturates" in obeyed.warnings[-1]


@pytest.mark.parametrize(
    ("family", "bounded"),
    [("wav2vec2", "word_error"), ("ViT", "changed_classes"), ("CLIP", "image_least_cosine")],
)
def test_each_kind_meets_the_bounds_of_its_own_task(family, bounded):
    labels = {"num_labels": 100} if family == "ViT" else {}
    FAMILIES[family].tiny(initializer_range=0.3, **labels).save_pretrained("model")
    traced = trace_source("model", ExportOptions())
    assert traced.widened
    assert bounded in traced.distance["bounds"]
    assert not [each for each in traced.warnings if "beyond its bound" in each]


def test_only_the_tower_that_misses_its_bound_is_widened():
    model = FAMILIES["SmolVLM"].tiny()
    model.model.connector.modality_projection.proj.weight[:, 0] = 0.6  # which coarsens the others
    for layer in model.model.vision_model.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.weight.normal_(std=0.5)
    model.save_pretrained("model")
    widened = trace_source("model", ExportOptions(**SHAPE)).widened
    assert widened
    assert not [name for name in widened if "text_model" in name or "lm_head" in name]


def test_boxes_must_keep_their_label_place_and_score():
    def detections(label=0, left=0.5, logit=3.0):
        logits = torch.full((1, 2, 3), -9.0)
        logits[0, 0, label], logits[0, :, 2] = logit, 0  # the last class is no object
        return [{"logits": logits, "pred_boxes": torch.tensor([[[left, 0.5, 0.2, 0.2]] * 2])}]

    def matched(**changes):
        measure = Boxes(transformers.DetrImageProcessorPil())
        return measure.figures(detections(), detections(**changes))["matched_boxes"]

    assert matched(left=0.505, logit=2.8) == 1
    assert [matched(label=1), matched(left=0.56), matched(logit=1.0), matched(logit=-5)] == [0] * 4


def test_a_changed_word_or_class_counts_unless_it_was_nearly_a_tie():
    expected = torch.eye(4)[None] * 5
    expected[0, 0, 1] = 4.9
    actual = expected.clone()
    actual[0, 0, 1] = actual[0, 3, 2] = 6
    assert Transcripts(None).figures([expected], [actual])["word_error"] == 0.25
    assert Classes().figures([expected], [actual])["changed_classes"] == 0.25
