"""A file beside a model's weights is read, or refused by name. Defaults never stand in for it."""

import json
import shutil
import sys
from pathlib import Path

import huggingface_hub
import pytest
import torch
import transformers

from support.files import contents_of
from support.programs import run_command
from support.transformers import byte_tokenizer, text_decoder
from vkq._files.side_files import SideFiles
from vkq._models.checkpoints import finding, processors
from vkq._models.checkpoints.loading import load_checkpoint
from vkq._models.checkpoints.tokenizer import load_tokenizer as tokenizer_in


def load_model(name):
    return load_checkpoint(name).model


def load_tokenizer(name):
    return tokenizer_in(SideFiles(Path(name)))


def load_feature_extractor(name):
    return processors.load_feature_extractor(SideFiles(Path(name)))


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
    assert processors.load_image_processor(SideFiles(folder)).size.height == 64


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


def test_a_side_file_that_fails_to_download_is_not_taken_for_an_absent_one(monkeypatch):
    def drop_the_connection(*_, **__):
        raise ConnectionResetError("reset by the peer")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_: "config.json")
    monkeypatch.setattr(huggingface_hub, "snapshot_download", drop_the_connection)
    with pytest.raises(OSError, match=r"could not be downloaded \(reset by the peer.*some/model"):
        finding.find_folder("some/model")


def test_each_optional_package_is_needed_only_by_its_own_kind_of_file():
    script = """if True:
        import pathlib, sys
        sys.modules.update(dict.fromkeys(["gguf", "av", "compressed_tensors", "transformers"]))
        import torch, vkq, vkq.recipes
        from vkq._cli.main import main
        vkq.export(torch.nn.Tanh(), (torch.zeros(2),), gpus=["software"]).save("own.pte")
        assert vkq.load("own.pte")(torch.zeros(2)).tolist() == [0, 0]
        assert main(["export", "model"]) == 2
        del sys.modules["transformers"]
        assert main(["export", "model", "--scheme=float", "--gpus=software", "--context=8"]) == 0
        pathlib.Path("m.gguf").touch()
        assert main(["export", "m.gguf"]) == 2
    """
    done = run_command(sys.executable, "-c", script)
    assert done.returncode == 0, done.stderr
    assert "needs transformers: install vkq with its extra" in done.stderr
    assert "needs gguf" in done.stderr
