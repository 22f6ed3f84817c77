"""A file beside a model's weights is read, or refused by name. Defaults never stand in for it."""

import importlib
import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
import transformers

from support.files import contents_of
from support.transformers import byte_tokenizer, text_decoder
from vkq._models.checkpoints.loading import load_model
from vkq._models.checkpoints.processors import load_feature_extractor
from vkq._models.checkpoints.tokenizer import load_tokenizer
from vkq._models.data.images import preprocessor

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
DAMAGES = {
    "cut": lambda data: data[: len(data) // 2],
    "empty": lambda _: b"",
    "pointer": lambda _: LFS_POINTER,
    "comma": lambda data: data.rstrip().removesuffix(b"}") + b",}",
}
ENCODINGS = ["utf-8-sig", "utf-16", "cp1252"]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path, model, tokenizer = tmp_path_factory.mktemp("original"), text_decoder(), byte_tokenizer()
    model.generation_config.eos_token_id = [1, 7]
    tokenizer.chat_template = "é:\n{{ messages[0].content }}"
    model.save_pretrained(path)
    tokenizer.save_pretrained(path)
    return path, model


@pytest.fixture(autouse=True)
def folder(original, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path(shutil.copytree(original[0], "model"))


def save_as_on_windows(path, encoding):
    path.write_text(path.read_text("utf-8"), encoding, newline="\r\n")


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_checkpoint_as_windows_saves_it(encoding, folder, original):
    for path in [*folder.glob("*config.json"), folder / "chat_template.jinja"]:
        save_as_on_windows(path, encoding)
    save_as_on_windows(folder / "tokenizer.json", encoding.replace("cp1252", "utf-8"))
    before = contents_of(folder)
    model, tokenizer = load_model("model"), load_tokenizer("model")
    assert torch.equal(model.lm_head.weight, original[1].lm_head.weight)
    assert model.generation_config.eos_token_id == [1, 7]
    prompt = tokenizer.apply_chat_template([{"role": "user", "content": "the"}])["input_ids"]
    assert prompt == byte_tokenizer()("é:\nthe").input_ids
    assert contents_of(folder) == before


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_plain_vocabulary_as_windows_saves_it(encoding, tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ncafé\n", "utf-8")
    settings = {"tokenizer_class": "BertTokenizer", "do_lower_case": False}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    save_as_on_windows(tmp_path / "vocab.txt", encoding)
    assert load_tokenizer(str(tmp_path))("café [PAD]").input_ids == [2, 5, 0, 3]


@pytest.mark.parametrize("encoding", ENCODINGS[:2])
def test_a_preprocessors_settings_as_windows_saves_them(encoding, folder):
    transformers.Wav2Vec2FeatureExtractor(sampling_rate=8000).save_pretrained(folder)
    save_as_on_windows(folder / "preprocessor_config.json", encoding)
    assert load_feature_extractor("model").sampling_rate == 8000

    settings = {"image_processor_type": "ViTImageProcessor", "size": {"height": 64, "width": 64}}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings), encoding)
    _, example = preprocessor("model", transformers.ViTConfig(), required=False)
    assert example.shape == (1, 3, 64, 64)


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize(
    "name", ["config.json", "generation_config.json", "tokenizer.json", "model.safetensors"]
)
def test_a_damaged_file_is_named(name, damage, folder, command):
    (folder / name).write_bytes(DAMAGES[damage]((folder / name).read_bytes()))
    error = command("export model", status=2).splitlines()[-1]
    assert error.startswith(f"vkq: model/{name}: ")
    assert ("git lfs pull" in error) == (damage == "pointer")
    assert not Path("model.pte").exists()


@pytest.mark.parametrize(
    ("name", "text", "load"),
    [
        ("tokenizer.json", "{}", load_tokenizer),
        ("chat_template.jinja", "{% for m in messages %}", load_tokenizer),
        ("generation_config.json", "[2]", load_model),
        ("generation_config.json", '{"eos_token_id": ["</s>"]}', load_model),
        ("config.json", '{"model_type": "llama", "hidden_act": "SiLU"}', load_model),
        ("merges.txt", "", load_tokenizer),
        ("tokenizer_config.json", '{"model_max_length": "64"}', load_tokenizer),
        ("preprocessor_config.json", '{"feature_extractor_type": "Ear"}', load_feature_extractor),
    ],
)
def test_a_file_with_the_wrong_content_is_named(name, text, load, folder):
    (folder / name).write_text(text)
    with pytest.raises(ValueError, match=f"^model/[^:]*{name}"):
        load("model")


def test_a_broken_link_is_not_taken_for_an_absent_file(folder):
    (folder / "preprocessor_config.json").symlink_to("../blobs/4d7a")
    with pytest.raises(ValueError, match=r"preprocessor_config\.json: is missing"):
        load_feature_extractor("model")


def test_a_tokenizer_without_its_vocabulary_is_named(folder):
    (folder / "tokenizer.json").unlink()
    with pytest.raises(ValueError, match=r"tokenizer_config\.json: cannot be loaded"):
        load_tokenizer("model")
    (folder / "tokenizer_config.json").unlink()
    assert load_tokenizer("model") is None


@pytest.mark.parametrize("family", ["T5", "MBart", "DebertaV2"])
def test_no_vocabulary_is_made_up(family):
    getattr(transformers, f"{family}Config")().save_pretrained("bare")
    assert load_tokenizer("bare") is None
    transformers.ByT5Tokenizer().save_pretrained("bare")  # which needs no vocabulary
    assert load_tokenizer("bare")("a").input_ids == [ord("a") + 3, 1]


def test_the_damaged_one_of_several_shards_is_named(original):
    original[1].save_pretrained("sharded", max_shard_size="70KB")
    shard = sorted(Path("sharded").glob("*.safetensors"))[1]
    shard.write_bytes(shard.read_bytes()[:-1])
    with pytest.raises(ValueError, match=f"^{shard}: is cut short"):
        load_model("sharded")


@pytest.fixture
def main_without_other_formats(monkeypatch):
    """Imports the command again, as if these packages were not installed."""

    def take_own_modules():
        return {
            name: sys.modules.pop(name)
            for name in [*sys.modules]
            if name.startswith(("vkq._cli", "vkq._models", "vkq._files"))
        }

    for package in ["gguf", "av", "compressed_tensors"]:
        monkeypatch.setitem(sys.modules, package, None)
    imported = take_own_modules()
    yield importlib.import_module("vkq._cli.main").main
    take_own_modules()
    sys.modules.update(imported)


def test_a_model_needs_no_package_of_another_format(main_without_other_formats, capfd):
    flags = ["--scheme=float", "--gpus=software", "--context=8"]
    assert main_without_other_formats(["export", "model", *flags]) == 0
    Path("m.gguf").touch()
    assert main_without_other_formats(["export", "m.gguf"]) == 2
    assert "needs gguf" in capfd.readouterr().err
