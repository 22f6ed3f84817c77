"""From a language model's folder to text: `vkq export`, `vkq generate` and ExecuTorch's runner."""

import io
import json
import sys

import pytest
import torch
import transformers
from executorch.extension.llm.runner import GenerationConfig, TextLLMRunner

import vkq
from support.programs import load, run_command
from support.reference import relative_error
from support.transformers import byte_tokenizer, own_tokens, text_decoder
from vkq._files.text_folders import read_texts

TEXT = "Café prices rose in the north.\nThe rest of the market held still.\n" * 8


@pytest.fixture(autouse=True)
def folder(language_model, monkeypatch):
    monkeypatch.chdir(language_model)
    return language_model


def test_executorchs_runner_generates():
    pieces, prompt = [], "the first of three"
    runner = TextLLMRunner("m.pte", "m.tokenizer/tokenizer.json")
    config = GenerationConfig(echo=False, max_new_tokens=6, temperature=0.0)
    runner.generate(prompt, config, token_callback=pieces.append)
    assert "".join(pieces) == byte_tokenizer().decode(own_tokens(prompt, 6))


def test_generate_uses_the_chat_template_and_streams(command):
    found = command("generate m.pte hello_there -n 7 --json")
    assert found["tokens"] == own_tokens("<s>hello_there:", 7)
    assert (found["stop"], found["prompt_tokens"]) == ("limit", 12)
    assert min(found["prompt_tokens_per_second"], found["decode_tokens_per_second"]) > 0
    assert command("generate m.pte hello -n 5 --raw --json")["tokens"] == own_tokens("hello", 5)
    done = run_command("vkq", "generate", "m.pte", "hello_there", "-n7")
    assert done.stdout == found["text"] + "\n"
    assert "decode: 7 tokens" in done.stderr
    assert command("run m.pte hello_there").startswith(found["text"])


def test_sampling_follows_its_seed(command):
    def drawn(flags):
        return command(f"generate m.pte hello -n 12 --json {flags}")["tokens"]

    assert drawn("--temperature 9 --seed 1") == drawn("--temperature 9 --seed 1")
    assert drawn("--temperature 9 --seed 1") != drawn("--temperature 9 --seed 2")
    assert drawn("--temperature 9 --top-k 1") == drawn("--temperature 9 --top-p 0.001") == drawn("")


def test_a_chat_feeds_only_what_is_new_and_survives_a_full_context(command, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"a first message\n\nnext\n{'x' * 40}\nagain\n"))
    first, second, long, last = command("generate m.pte -n 2 --json")["turns"]
    assert second["prompt_tokens"] < first["prompt_tokens"]
    assert second["tokens"] == own_tokens(f"<s>a first message<s>{first['text']}<s>next:", 2)
    assert long["tokens"] == command(f"generate m.pte {'x' * 40} -n 2 --json")["tokens"]
    assert last["tokens"] == command("generate m.pte -n 2 --json again")["tokens"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_a_prompt_on_standard_input_as_windows_saves_it(encoding, command, folder, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("un café\r\n".encode(encoding))))
    (turn,) = command("generate m.pte -n 3 --json")["turns"]
    assert turn["prompt_tokens"] == len(byte_tokenizer()("<s>un café:").input_ids)
    assert turn["tokens"] == own_tokens("<s>un café:", 3)


def test_a_full_context_is_a_clear_message(command):
    found = command(f"generate m.pte {'x' * 44} --json")
    assert (found["stop"], len(found["tokens"])) == ("context", 3)
    assert "context is full at 48" in command(f"generate m.pte {'x' * 47}", status=2)


def test_inspect_shows_the_runners_metadata(command):
    found = command("inspect m.pte --json")
    assert (found["kind"], found["task"]) == ("decoder", "text-generation")
    assert found["methods"][0]["outputs"] == ["float32[1, 1, 259]"]
    wanted = {"get_max_seq_len": [8], "get_max_context_len": [48], "get_eos_ids": [1]}
    assert wanted.items() <= found["constant_methods"].items()


def test_the_report_warns_of_a_large_loss_and_of_floats(command, folder):
    (folder / "text.txt").write_text(TEXT)
    flags = "--scheme 3w --calibration text.txt --skip embed_tokens --skip mlp --skip lm_*"
    found = command(f"export model -o other.pte {flags} --json")
    assert found["distance"]["kl"] > 0.25
    assert 0 < found["distance"]["top1_agreement"] < 1
    floats, loss = found["warnings"]
    assert "3w left 81% of the weights in float" in floats
    assert "leaving out --scheme" in loss
    assert json.loads((folder / "other.tokenizer" / "tokenizer.json").read_text())["model"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-8", "cp1252"])
def test_text_as_people_save_it(encoding, tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "notes.md").write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
    (tmp_path / ".DS_Store").write_bytes(bytes(range(256)))
    (tmp_path / "blank.txt").write_text("\n")
    assert read_texts([tmp_path]) == TEXT.strip()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("export model --calibration blank.txt", "blank.txt: is empty"),
        ("export model --calibration model/model.safetensors", "is a binary file"),
        ("export model --calibration russian.txt", "not saved as UTF-8"),
        ("export model --calibration nothing.txt", "nothing.txt: no such file or folder"),
        ("export model --skip head", "--skip head names no layer"),
        ("export model --scheme 5w --group-size 16", "a multiple of 32"),
        ("export model --scheme float --embedding-bits 8", "does not apply to --scheme float"),
        ("generate m.pte hello --tokenizer .", "holds no tokenizer"),
        ("generate m.pte hello --tokenizer model/model.safetensors", "name a tokenizer's folder"),
        ("run m.pte hello --draw out.png", "--draw is for object-detection"),
        ("generate m.pte hello --temperature -1", "0 or more"),
    ],
)
def test_a_mistake_is_named(line, cause, command, folder):
    (folder / "blank.txt").write_bytes("\ufeff \r\n".encode())
    (folder / "russian.txt").write_bytes("Цены выросли на севере.".encode("cp1251"))
    assert cause in command(line, status=2)


def test_a_model_that_ignores_its_cache_is_refused(command, folder):
    config = transformers.OpenAIGPTConfig(vocab_size=64, n_embd=32, n_layer=1, n_head=2)
    config.initializer_range = 0.3
    transformers.OpenAIGPTLMHeadModel(config).save_pretrained(folder / "forgetful")
    assert "does not run with a fixed KV cache" in command("export forgetful", status=2)


@torch.no_grad()
def test_the_default_cache_has_room_for_large_values(command, folder):
    model = text_decoder()
    attention = model.model.layers[0].self_attn
    attention.v_proj.weight.mul_(2.0**17)
    attention.o_proj.weight.div_(2.0**17)
    model.save_pretrained(folder / "large_values")
    command("export large_values -o large.pte --scheme float --context 16 --max-tokens 8")
    tokens = torch.arange(8)
    (logits,) = load((folder / "large.pte").read_bytes())(tokens[None], tokens)
    assert relative_error(logits, model(tokens[None]).logits) < 1e-4


def test_verify_compares_an_int8_cache_by_its_values(command):
    command("verify model --no-calibration --kv-cache int8 --context 48 --max-tokens 8")


def test_inspect_reads_numbers_that_are_not_finite(command, folder):
    constants = {"low": -torch.inf, "name": "inf"}
    vkq.export(torch.nn.Tanh(), (torch.zeros(2),), constant_methods=constants).save("inf.pte")
    found = command("inspect inf.pte --json")["constant_methods"]
    assert found == {"low": [-torch.inf], "name": ["inf"]}


@pytest.mark.parametrize(
    "line", ["--help", "devices", "inspect m.pte", "export m.pt2", "generate n.pte"]
)
def test_a_quick_answer_does_not_import_pytorch(line):
    done = run_command(sys.executable, "-X", "importtime", "-m", "vkq", *line.split())
    assert done.returncode == 0 or "no such file" in done.stderr
    assert not [each for each in done.stderr.splitlines() if each.endswith(" torch")]
