"""Small transformers with random weights, quantized as users do."""

import copy

import transformers

from support.reference import relative_error
from vkq import recipes

SMALL = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}


def quantized(model, scheme):
    return recipes.quantize(copy.deepcopy(model), scheme)


def decoder(family="Llama", **settings):
    sizes = {**SMALL, "vocab_size": 96, "num_key_value_heads": 2, "tie_word_embeddings": True}
    config = getattr(transformers, f"{family}Config")(**sizes | settings)
    return getattr(transformers, f"{family}ForCausalLM")(config).eval()


def export_decoder(model):
    return recipes.export_decoder(model, context=32, max_tokens=31)


def assert_agrees(actual, eager, floating, scheme):
    """Quantized activations can flip a code, so a whole model is held only to the quantization's
    own error. That could hide a fault: call assert_each_node_agrees too."""
    limit = 1e-3 if scheme == "4w" else relative_error(eager, floating)
    assert relative_error(actual, eager) < limit
