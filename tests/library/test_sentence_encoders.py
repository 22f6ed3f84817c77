"""A model of sentence-transformers gives that library's embeddings, from the file itself."""

import json
from pathlib import Path

import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

import vkq
from support.transformers import SMALL, byte_tokenizer, word_tokenizer

TEXTS = ["how many people live in berlin", "berlin", "How Many"]
SIZES = SMALL | {"num_hidden_layers": 1, "initializer_range": 0.3}
WIDTH = SMALL["hidden_size"]

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


def saved(*head, model=None, tokenizer=None, **settings):
    """Saves a sentence encoder in model/, and returns it as the library loads it."""
    model = model or transformers.BertModel(transformers.BertConfig(**SIZES | {"vocab_size": 14}))
    model.save_pretrained("base")
    (tokenizer or word_tokenizer()).save_pretrained("base")
    parts = [modules.Transformer("base"), *head]
    SentenceTransformer(modules=parts, **settings).save("model", create_model_card=False)
    return SentenceTransformer("model")


def edit(path, **settings):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | settings), "utf-16")


def exported(scheme="float"):
    result = vkq.export_pretrained("model", scheme=scheme, max_batch=2, gpus="software")
    assert (result.report["delegates"], result.report["on_cpu"]) == (1, [])
    assert result.report["warnings"] == []
    return vkq.load(result.save("m.pte")), result.report


def assert_embeds_alike(ours, theirs, **settings):
    expected = theirs.encode(TEXTS, convert_to_tensor=True, **settings)
    torch.testing.assert_close(ours.embed(TEXTS, **settings), expected, atol=1e-4, rtol=0)


def test_every_pooling_and_the_modules_after_it(command):
    modes = modules.Pooling.POOLING_MODES
    dense = modules.Dense(len(modes) * WIDTH, 32, use_residual=True)
    head = [dense, modules.Dropout(0.5), modules.LayerNorm(32), modules.Normalize()]
    theirs = saved(modules.Pooling(WIDTH, modes), *head, truncate_dim=24)
    edit("model/2_Dense/config.json")
    ours, _ = exported()
    assert_embeds_alike(ours, theirs)

    # An app that has only the file gets the embedding too.
    tokens = word_tokenizer()(TEXTS[0], return_tensors="pt")
    states, embedding = ours(tokens["input_ids"], tokens["attention_mask"])
    for result, name in [(states, "token_embeddings"), (embedding, "sentence_embedding")]:
        expected = theirs.encode(TEXTS[0], output_value=name, convert_to_tensor=True)
        torch.testing.assert_close(result[0], expected, atol=1e-4, rtol=0)


def test_the_report_measures_the_embedding():
    dense = modules.Dense(WIDTH, 64)
    dense.linear.weight.data *= 8  # tanh then turns small errors into large ones
    theirs = saved(modules.Pooling(WIDTH, "cls"), dense)
    with pytest.warns(UserWarning, match="the loss from quantization is large"):
        report = vkq.export_pretrained("model", scheme="3w", gpus="software", output="m.pte").report
    expected = theirs.encode(TEXTS, convert_to_tensor=True)
    cosine = torch.cosine_similarity(vkq.load("m.pte").embed(TEXTS), expected).mean()
    assert cosine < 0.97
    assert report["distance"]["cosine"] < 0.97


def test_prompts_and_lowercase_with_a_decoder_as_the_encoder(command):
    tokenizer = byte_tokenizer()
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"
    tokenizer.chat_template = None
    config = transformers.LlamaConfig(**SIZES | {"vocab_size": len(tokenizer)})
    prompts = {"query": "Q: ", "document": "", "other": "so "}
    saved(
        modules.Pooling(WIDTH, "lasttoken"),
        model=transformers.LlamaModel(config),
        tokenizer=tokenizer,
        prompts=prompts,
        default_prompt_name="other",
    )
    edit("model/config.json", architectures=["LlamaForCausalLM"])  # whose head it lacks
    edit("model/sentence_bert_config.json", do_lower_case=True)
    ours, _ = exported()
    for path in Path("model").glob("*.json"):  # the library reads only UTF-8
        path.write_text(json.dumps(json.loads(path.read_bytes())))
    theirs = SentenceTransformer("model")
    for name in (None, *prompts):
        assert_embeds_alike(ours, theirs, prompt_name=name)
    printed = command("run m.pte berlin --prompt-name query --json")["embedding"]
    assert printed == pytest.approx(theirs.encode_query("berlin").tolist(), abs=1e-4)
    with pytest.raises(ValueError, match="no prompt named 'title'"):
        ours.embed(TEXTS, prompt_name="title")


def test_an_encoder_of_t5():
    sizes = {"d_model": WIDTH, "d_kv": 16, "d_ff": 64, "num_layers": 1, "num_heads": 2}
    model = transformers.T5EncoderModel(transformers.T5Config(vocab_size=14, **sizes))
    theirs = saved(modules.Pooling(WIDTH), modules.Dense(WIDTH, 8), model=model)
    assert_embeds_alike(exported()[0], theirs)


@pytest.mark.parametrize(
    ("path", "settings", "refusal"),
    [
        ("1_Pooling/config.json", {"pooling_mode": "median"}, "as a Pooling module"),
        ("1_Pooling/config.json", {"include_prompt": False}, "include_prompt"),
        ("2_Dense/config.json", {"out_features": 9}, "as a Dense module"),
        ("2_Dense/config.json", {"activation_function": "own.Swish"}, "own.Swish"),
        ("2_Dense/config.json", {"module_output_name": "scores"}, "module_output_name is scores"),
        ("sentence_bert_config.json", {"config_args": {"is_decoder": True}}, "its config_args"),
        ("config_sentence_transformers.json", {"default_prompt_name": "x"}, "no prompt named x"),
    ],
)
def test_what_would_change_the_embedding_is_refused(path, settings, refusal):
    saved(modules.Pooling(WIDTH), modules.Dense(WIDTH, 8), prompts={"query": "how "})
    edit(f"model/{path}", **settings)
    with pytest.raises(ValueError, match=refusal):
        vkq.export_pretrained("model")


def test_a_module_that_would_be_lost_is_refused():
    saved(modules.CNN(WIDTH, 4, [1]), modules.Pooling(4))
    with pytest.raises(ValueError, match="its modules are Transformer, CNN, Pooling"):
        vkq.export_pretrained("model")
