"""`vkq.pipeline`, `embed` and `vkq run` give the answers of transformers' own pipelines."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import transformers
from PIL import Image
from torch.utils._pytree import tree_map

import vkq
from support.transformers import SMALL, byte_tokenizer, word_tokenizer
from tools.families import FAMILIES
from vkq._models.data.audio import synthetic_speech
from vkq._models.data.samples import PHOTOS

LABELS = {"id2label": {0: "O", 1: "B-CITY", 2: "B-COUNT"}}
TEXT = "how many people live in berlin"


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.open(PHOTOS[0]).resize((80, 60)).save("photo.png")
    with torch.no_grad():
        yield


def exported(model, *processors, **keywords):
    for each in (model, *processors):
        each.save_pretrained("model")
    return vkq.export_pretrained("model", scheme="float", gpus="software", **keywords).save("m.pte")


def bert(head, **settings):
    sizes = SMALL | {"num_hidden_layers": 1, "vocab_size": 14, "initializer_range": 0.3}
    return getattr(transformers, head)(transformers.BertConfig(**sizes, **settings)).eval()


def assert_alike(actual, expected):
    def roughly(leaf):
        return pytest.approx(leaf, abs=1e-4) if isinstance(leaf, float | np.floating) else leaf

    assert expected
    assert actual == tree_map(roughly, expected)


def test_a_text_classifier(command):
    model = bert("BertForSequenceClassification", **LABELS)
    ours = vkq.pipeline(exported(model, word_tokenizer(), max_tokens=12))
    theirs = transformers.pipeline("text-classification", model, tokenizer=word_tokenizer())
    assert isinstance(ours, type(theirs))
    pair = {"text": "how", "text_pair": "berlin"}
    assert_alike(ours([TEXT, "berlin", pair], batch_size=3), theirs([TEXT, "berlin", pair]))
    long = f"{TEXT} {TEXT}"
    assert_alike(ours(long, truncation=True), theirs(long, truncation=True, max_length=12))
    with pytest.raises(ValueError, match="has 14 tokens, and the file takes 12"):
        ours(long)
    with pytest.raises(ValueError, match="gives no embedding"):
        vkq.load("m.pte").embed(TEXT)

    Path("notes.txt").write_text(f"{TEXT}\r\n", "utf-16")
    assert_alike(command("run m.pte notes.txt --json")["labels"], theirs(TEXT, top_k=5))
    assert_alike(command("run m.pte how --pair berlin --json")["labels"], theirs(pair, top_k=5))
    assert theirs("berlin")[0]["label"] in command("run m.pte berlin").splitlines()[3]
    assert "note.txt: No such file" in command("run m.pte note.txt", status=2)
    assert "takes a text" in command("run m.pte photo.png", status=2)
    assert "use `vkq run`" in command("generate m.pte berlin", status=2)


def test_entities_of_a_text_that_is_longer_than_a_call(command):
    model = bert("BertForTokenClassification", **LABELS)
    exported(model, word_tokenizer(), max_tokens=16)
    tokenizer, settings = word_tokenizer(), {"aggregation_strategy": "first", "stride": 4}
    tokenizer.model_max_length = 16
    theirs = transformers.pipeline("token-classification", model, tokenizer=tokenizer, **settings)
    Path("notes.txt").write_text(" ".join([TEXT] * 5))
    expected = theirs(" ".join([TEXT] * 5))
    assert_alike(command("run m.pte notes.txt --json")["entities"], expected)
    assert expected[-1]["entity_group"] in command("run m.pte notes.txt")


def test_a_plain_encoder_embeds_by_the_mean(command):
    model, texts = bert("BertModel"), [TEXT, "berlin", "how many"]
    states = [model(**word_tokenizer()(each, return_tensors="pt"))[0][0] for each in texts]
    loaded = vkq.load(exported(model, word_tokenizer(), max_batch=2, max_tokens=8))
    means = torch.stack([each.mean(0) for each in states])
    torch.testing.assert_close(loaded.embed(texts), means, atol=1e-4, rtol=0)
    torch.testing.assert_close(
        loaded.embed(f"{TEXT} in", truncate=True), means[0], atol=1e-4, rtol=0
    )
    assert_alike(command("run m.pte berlin --json")["embedding"], means[1].tolist())
    with pytest.raises(ValueError, match="larger `max_tokens`"):
        loaded.embed([f"{TEXT} in"])


def test_the_task_picks_the_head(command):
    model, tokens = bert("BertForMaskedLM"), word_tokenizer()(TEXT, return_tensors="pt")
    loaded = vkq.load(exported(model, word_tokenizer(), task="feature-extraction"))
    mean = model.bert(**tokens).last_hidden_state[0].mean(0)
    torch.testing.assert_close(loaded.embed(TEXT), mean, atol=1e-4, rtol=0)
    for task, refusal in [
        ("token-classification", "lacks 2 weights, such as classifier.bias"),
        ("object-detection", "no bert model for the task object-detection"),
        ("image-feature-extraction", "exports for the task feature-extraction"),
        ("embedding", "invalid choice"),
    ]:
        assert refusal in command(f"export model --task {task}", status=2)

    model.bert.save_pretrained("model")
    model.config.architectures = ["BertForMaskedLM"]
    model.config.save_pretrained("model")
    assert "give its --task" in command("export model", status=2)


def test_an_image_classifier(command):
    model, images = FAMILIES["ViT"].tiny(**LABELS), transformers.ViTImageProcessor(size=32)
    ours = vkq.pipeline(exported(model, images))
    expected = transformers.pipeline(ours.task, model, image_processor=images)("photo.png")
    for given in ("photo.png", Path("photo.png"), Image.open("photo.png")):
        assert_alike(ours(given), expected)
    assert_alike(command("run m.pte photo.png --json")["labels"], expected)
    assert "none.png: no such file" in command("run m.pte none.png", status=2)
    Path("m.tokenizer/config.json").unlink()
    assert "which has the labels" in command("run m.pte photo.png", status=2)


def test_a_detectors_boxes_are_printed_and_drawn(command):
    model = FAMILIES["DETR"].tiny(**LABELS)
    images = transformers.DetrImageProcessor(size={"shortest_edge": 64, "longest_edge": 99})
    exported(model, images, image_size=64)
    images = transformers.DetrImageProcessor(size={"height": 64, "width": 64})
    theirs = transformers.pipeline("object-detection", model, image_processor=images)
    expected = theirs("photo.png", threshold=0.0)
    assert_alike(vkq.pipeline("m.pte")("photo.png", threshold=0.0), expected)
    found = command("run m.pte photo.png --threshold 0 --draw out.png --json")["boxes"]
    assert_alike(found[0], max(expected, key=lambda each: each["score"]))
    drawn, photo, box = Image.open("out.png"), Image.open("photo.png"), found[0]["box"]
    corner = box["xmax"], box["ymax"]
    assert (drawn.size, drawn.getpixel(corner) == photo.getpixel(corner)) == (photo.size, False)
    assert "Nothing was found" in command("run m.pte photo.png --threshold 1")
    assert "would overwrite" in command("run m.pte photo.png --draw photo.png", status=2)


def test_a_dual_encoder(command):
    model, tokenizer = FAMILIES["CLIP"].tiny(), byte_tokenizer()
    tokenizer.pad_token, images = "</s>", transformers.CLIPImageProcessor(size=32, crop_size=32)
    ours = vkq.pipeline(exported(model, tokenizer, images))
    theirs = transformers.pipeline(ours.task, model, tokenizer=tokenizer, image_processor=images)
    expected = theirs("photo.png", candidate_labels=["boat", "temple"])
    assert_alike(ours("photo.png", candidate_labels=["boat", "temple"]), expected)
    assert_alike(command("run m.pte photo.png --labels boat temple --json")["labels"], expected)
    pixels = images(Image.open("photo.png"), return_tensors="pt")
    own = model(**tokenizer("a boat", return_tensors="pt"), **pixels)
    vectors = vkq.load("m.pte").embed(["a boat", Path("photo.png")])
    assert_alike(vectors.tolist(), [*own.text_embeds.tolist(), *own.image_embeds.tolist()])


def test_an_audio_classifier(command):
    config = transformers.Wav2Vec2Config(**FAMILIES["wav2vec2"].settings, **LABELS)
    model = transformers.Wav2Vec2ForSequenceClassification(config).eval()
    extractor, samples = transformers.Wav2Vec2FeatureExtractor(), synthetic_speech(9000, 16000)
    exported(model, extractor, max_seconds=1)
    soundfile.write("a.wav", samples, 16000, "FLOAT")
    theirs = transformers.pipeline("audio-classification", model, feature_extractor=extractor)
    assert_alike(command("run m.pte a.wav --json")["labels"], theirs(samples))
