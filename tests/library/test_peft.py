"""A folder that PEFT saved gives the answers of the model with its adapter."""

import json
import shutil
from pathlib import Path

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import vkq
from support.transformers import SMALL, word_tokenizer
from vkq._models.checkpoints.loading import load_checkpoint

SIZES = SMALL | {"num_hidden_layers": 1, "vocab_size": 14, "initializer_range": 0.3}
TOKENS = torch.tensor([[2, 5, 6, 7, 3]])

pytestmark = pytest.mark.usefixtures("in_a_new_folder", "no_gradients")


def saved_llama():
    config = transformers.LlamaConfig(**SIZES, tie_word_embeddings=True)
    transformers.LlamaForCausalLM(config).save_pretrained("base")
    return transformers.LlamaForCausalLM.from_pretrained("base")


def trained(model, config):
    """Saves an adapter with random weights in adapter/, and returns the model that has it."""
    adapted = peft.get_peft_model(model, config)
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            parameter += 0.1 * torch.randn_like(parameter)
    adapted.save_pretrained("adapter")
    return adapted.eval()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "config",
    [
        peft.LoraConfig(target_modules="all-linear", use_rslora=True, task_type="CAUSAL_LM"),
        peft.LoraConfig(target_modules=["q_proj"], use_dora=True, modules_to_save=["norm"]),
        peft.LoraConfig(target_modules=["lm_head"]),
        peft.LoraConfig(target_modules=["embed_tokens"]),
        peft.IA3Config(target_modules=["v_proj", "down_proj"], feedforward_modules=["down_proj"]),
    ],
    ids=["lora", "dora", "tied head", "tied embedding", "ia3"],
)
def test_the_merged_weights_give_the_adapted_logits(config):
    base = saved_llama()
    bare = base(TOKENS).logits
    expected = trained(base, config)(TOKENS).logits
    assert (expected - bare).abs().max() > 0.1
    merged = load_checkpoint("adapter").model
    torch.testing.assert_close(merged(TOKENS).logits, expected, atol=1e-4, rtol=0)


def test_a_classifier_with_a_new_head_and_its_own_labels(command):
    transformers.BertForPreTraining(transformers.BertConfig(**SIZES)).save_pretrained("base")
    word_tokenizer().save_pretrained("base")
    labels = {0: "bad", 1: "fair", 2: "good"}
    model = transformers.BertForSequenceClassification.from_pretrained("base", id2label=labels)
    adapted = trained(model, peft.LoraConfig(task_type="SEQ_CLS"))
    assert "save its config.json beside it" in command("export adapter", status=2)

    model.config.save_pretrained("adapter")
    report = command("export adapter --scheme float --gpus software --json")
    assert (report["delegates"], report["on_cpu"], report["warnings"]) == (1, [], [])
    scores = adapted(**word_tokenizer()("berlin", return_tensors="pt")).logits.softmax(-1)[0]
    answer = vkq.pipeline("adapter.pte")("berlin", top_k=None)
    expected = dict(zip(labels.values(), scores.tolist(), strict=True))
    assert {each["label"]: each["score"] for each in answer} == pytest.approx(expected, abs=1e-4)


def test_a_damaged_or_doubtful_adapter_is_refused():
    def refusal():
        with pytest.raises((ValueError, FileNotFoundError)) as raised:
            vkq.export_pretrained("adapter")
        return str(raised.value)

    trained(saved_llama(), peft.LoraConfig())
    path = Path("adapter/adapter_model.safetensors")
    weights = load_file(path)
    weights = {name: each.clone() for name, each in weights.items()}  # not mapped from the file
    first = next(iter(weights))
    save_file(weights | {first.replace("layers.0", "layers.7"): weights[first].clone()}, path)
    assert "it has model.layers.7" in refusal()
    save_file({name: each for name, each in weights.items() if name != first}, path)
    assert "it lacks model.layers.0" in refusal()
    path.write_bytes(path.read_bytes()[:100])
    assert "adapter_model.safetensors: is cut short" in refusal()
    save_file(weights, path)

    settings = Path("adapter/adapter_config.json")
    moved = json.loads(settings.read_text()) | {"base_model_name_or_path": "./moved"}
    settings.write_text(json.dumps(moved), "utf-16")
    assert "moved" in refusal()
    shutil.copy("base/model.safetensors", "adapter")
    assert "holds both a model and an adapter" in refusal()

    shutil.rmtree("adapter")
    trained(saved_llama(), peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2))
    assert "PROMPT_TUNING cannot be merged" in refusal()
