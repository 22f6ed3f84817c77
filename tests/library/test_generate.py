"""`generate` and `stream` write what transformers writes with the model itself."""

import json
import shutil
import threading
from pathlib import Path

import pytest
import torch
import transformers

import vkq
from support.transformers import byte_tokenizer, own_tokens


@pytest.fixture
def model(language_model, monkeypatch):
    monkeypatch.chdir(language_model)
    return vkq.load("m.pte")


def own_text(prompt, count, **settings):
    return byte_tokenizer().decode(own_tokens(prompt, count, **settings), skip_special_tokens=True)


def test_a_text_and_messages_get_the_chat_template(model):
    assert (model.kind, model.task) == ("decoder", "text-generation")
    assert model.methods == ["forward", "top_logits"]
    expected = own_text("<s>hello:", 9)
    assert model.generate("hello", max_new_tokens=9) == expected
    assert model.generate([{"role": "user", "content": "hello"}], max_new_tokens=9) == expected
    assert model.generate("hello", system="be", max_new_tokens=9) == own_text("<s>be<s>hello:", 9)
    assert model.generate("hello", raw=True, max_new_tokens=9) == own_text("hello", 9)


def test_a_stream_comes_in_pieces(model):
    pieces = list(model.stream("hello", max_new_tokens=9))
    assert len(pieces) > 1
    assert "".join(pieces) == own_text("<s>hello:", 9)
    with pytest.raises(ValueError, match="the prompt is empty"):
        next(model.stream(""))


def test_streams_that_overlap_or_are_left_unfinished(model):
    first, second = (model.stream(each, max_new_tokens=20) for each in ("one", "two"))
    begun = next(first), next(second)
    assert model.generate("three", max_new_tokens=5) == own_text("<s>three:", 5)
    assert begun[0] + "".join(first) == own_text("<s>one:", 20)
    second.close()
    assert not [each for each in threading.enumerate() if each.name.startswith("vkq")]


@pytest.mark.parametrize(
    "settings",
    [
        {"repetition_penalty": 5.0},
        {"no_repeat_ngram_size": 1},
        {"num_beams": 3},
        {"suppress_tokens": list(range(60, 110))},
    ],
    ids=lambda each: next(iter(each)),
)
def test_the_generation_config_is_obeyed(settings, model, tmp_path):
    prompt, expected = next(
        (word, changed)
        for word in ["hello", "one", "two", "three", "four", "five"]
        if (changed := own_text(f"<s>{word}:", 16, **settings)) != own_text(f"<s>{word}:", 16)
    )
    assert model.generate(prompt, max_new_tokens=16, **settings) == expected
    saved = Path(shutil.copytree("m.tokenizer", tmp_path / "own"), "generation_config.json")
    saved.write_text(json.dumps(json.loads(saved.read_text()) | settings | {"max_new_tokens": 16}))
    assert "".join(vkq.load("m.pte", tokenizer=saved.parent).stream(prompt)) == expected


def test_limits_and_settings_however_they_are_given(model, tmp_path):
    config = transformers.GenerationConfig(max_new_tokens=3, num_beams=2)
    expected = own_text("<s>hello:", 3, num_beams=2)
    assert list(model.stream("hello", generation_config=config)) == [expected]
    assert model.generate("hello", max_length=9) == own_text("<s>hello:", 2)
    saved = Path(shutil.copytree("m.tokenizer", tmp_path / "own"), "generation_config.json")
    saved.write_text(json.dumps({"max_length": 11, "suppress_tokens": list(range(60, 110))}))
    other = vkq.load("m.pte", tokenizer=saved.parent)
    assert other.generate("hello", suppress_tokens=None) == own_text("<s>hello:", 4)
    without_colon = {"chat_template_kwargs": {"add_generation_prompt": False}, "max_new_tokens": 4}
    assert model.generate("hello", **without_colon) == own_text("<s>hello", 4)


def test_an_answer_ends_at_any_end_token(model):
    tokens = own_tokens("<s>hello:", 9)
    end = next(each for each in tokens if each != tokens[0])
    expected = byte_tokenizer().decode(tokens[: tokens.index(end)])
    assert model.generate("hello", eos_token_id=[1, end]) == expected


def test_sampling_is_transformers_own(model):
    checkpoint = transformers.AutoModelForCausalLM.from_pretrained("model")
    inputs = byte_tokenizer()("hello", return_tensors="pt")
    torch.manual_seed(5)
    tokens = checkpoint.generate(**inputs, max_new_tokens=9, top_k=20)[0, -9:]
    drawn = model.generate("hello", raw=True, max_new_tokens=9, top_k=20, seed=5)
    assert drawn == byte_tokenizer().decode(tokens) != own_text("hello", 9)
    assert model.generate("hello", raw=True, max_new_tokens=9, temperature=0) == own_text(
        "hello", 9
    )


def test_a_call_with_tensors_does_not_mislead_the_next_answer(model):
    model.generate("hello", max_new_tokens=1)
    model(torch.tensor([[9] * 8]), torch.arange(8))
    turns = [("user", "hello"), ("assistant", "yes"), ("user", "more")]
    chat = [{"role": role, "content": text} for role, text in turns]
    assert model.generate(chat, max_new_tokens=5) == own_text("<s>hello<s>yes<s>more:", 5)


def test_the_end_of_the_context(model):
    with pytest.warns(UserWarning, match="context is full at 48 tokens"):
        assert model.generate("x" * 44, raw=True) == own_text("x" * 44, 5)
    with pytest.raises(ValueError, match=r"has 49 tokens.*larger `context`"):
        model.generate("x" * 49, raw=True)


def test_the_pipeline_is_greedy_and_takes_a_padded_batch(model):
    pipeline = vkq.pipeline("m.pte", max_new_tokens=6, return_full_text=False)
    pipeline.tokenizer.pad_token = "</s>"
    prompts = ["hello", "a longer one"]
    found = [each["generated_text"] for (each,) in pipeline(prompts, batch_size=2)]
    assert found == [own_text(each, 6) for each in prompts]
    assert pipeline("hello", temperature=50.0)[0]["generated_text"] != found[0]
    with pytest.warns(UserWarning, match="context is full"):
        assert pipeline("x" * 46)[0]["generated_text"] == own_text("x" * 46, 3)


@pytest.mark.parametrize(
    ("prompt", "keywords", "error", "cause"),
    [
        (3, {}, TypeError, "a text, or a list of messages"),
        (["hello"], {}, TypeError, "a text, or a list of messages"),
        ("hello", {"max_new_tokens": 0}, ValueError, "`max_new_tokens` must be a positive"),
        ("hello", {"temprature": 1}, ValueError, "temprature"),
        ("hello", {"image": "a.png"}, ValueError, "`image` does not apply"),
        ("hello", {"language": "en"}, ValueError, "`language` does not apply"),
        ("hello", {"raw": True, "system": "be"}, ValueError, "needs the model's chat template"),
    ],
)
def test_a_mistake_is_named(prompt, keywords, error, cause, model):
    with pytest.raises(error, match=cause):
        model.generate(prompt, **keywords)
