"""A text encoder from `vkq export` scores a pair of texts as transformers does."""

import pytest
import torch
import transformers

from support.programs import load
from support.reference import relative_error
from support.transformers import SMALL, word_tokenizer
from vkq._models.adapters.token_types import separator_of
from vkq._models.kinds import text_encoder
from vkq._models.options import ExportOptions
from vkq._models.sources import trace_source


@pytest.fixture
def ranker(tmp_path):
    config = transformers.BertConfig(
        vocab_size=len(word_tokenizer()),
        num_labels=3,
        initializer_range=0.2,
        **SMALL | {"num_hidden_layers": 1},
    )
    model = transformers.BertForSequenceClassification(config).eval().requires_grad_(False)
    model.save_pretrained(tmp_path)
    word_tokenizer().save_pretrained(tmp_path)
    return model


def exported(command, folder, flags=""):
    found = command(f"export {folder} -o {folder}/model.pte --scheme float --json {flags}")
    assert (found["delegates"], found["on_cpu"]) == (1, [])
    return load((folder / "model.pte").read_bytes()), found["warnings"]


def test_segments_follow_from_the_separators(command, ranker, tmp_path):
    run, warnings = exported(command, tmp_path, "--max-batch 2")
    texts = ["how many", "how many people"], ["berlin has", "about million live in berlin"]
    for given in (texts, texts[:1]):
        encoded = word_tokenizer()(*given, padding=True, return_tensors="pt")
        (logits,) = run(encoded.input_ids, encoded.attention_mask)
        assert relative_error(logits, ranker(**encoded).logits) < 1e-4
    assert warnings == []


def test_segments_as_a_third_input(command, ranker, tmp_path):
    run, _ = exported(command, tmp_path, "--token-type-ids")
    inputs = torch.tensor([[2, 5, 6, 7]]), torch.ones(1, 4).long(), torch.tensor([[1, 0, 1, 0]])
    assert relative_error(run(*inputs)[0], ranker(*inputs).logits) < 1e-4


def test_verify_compares_with_transformers_own_call(command, ranker, tmp_path, monkeypatch):
    line = f"verify {tmp_path} --scheme float --max-tokens 32 --json"
    assert command(line)["ok"]
    monkeypatch.setattr(text_encoder, "separator_of", lambda tokenizer: None)
    assert command(line, status=1)["mismatch"]["operator"] == "the export"


def test_verify_of_a_model_with_one_token_type(command, ranker, tmp_path):
    ranker.config.type_vocab_size = 1
    type(ranker)(ranker.config).save_pretrained(tmp_path)
    assert command(f"verify {tmp_path} --scheme float --max-tokens 32 --tolerance 1e-3 --json")[
        "ok"
    ]


def test_a_model_with_no_tokenizer_takes_them_as_a_third_input(ranker, tmp_path):
    for path in tmp_path.glob("tokenizer*"):
        path.unlink()

    def input_names(**options):
        traced = trace_source(str(tmp_path), ExportOptions(scheme="float", max_tokens=2, **options))
        return traced.constant_methods["get_input_names"]

    assert input_names() == ["input_ids", "attention_mask", "token_type_ids"]
    assert input_names(leave_out="token_type_ids") == ["input_ids", "attention_mask"]


def test_a_tokenizer_with_other_segments_is_refused():
    funnel = transformers.FunnelTokenizer(model_input_names=["input_ids", "token_type_ids"])
    with pytest.raises(ValueError, match="token_type_ids=True"):
        separator_of(funnel)  # it gives its first token a segment of its own
