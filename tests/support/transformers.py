"""Small transformers with random weights, quantized as users do."""

import copy

import tokenizers
import torch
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
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def export_decoder(model):
    return recipes.export_decoder(model, context=32, max_tokens=31)


def assert_agrees(actual, eager, floating, scheme):
    """Quantized activations can flip a code, so a whole model is held only to the quantization's
    own error. That could hide a fault: call assert_each_node_agrees too."""
    limit = 1e-3 if scheme == "4w" else relative_error(eager, floating)
    assert relative_error(actual, eager) < limit


def byte_tokenizer():
    """Every byte is a token, and so are "th", "<s>" and "</s>". It has a chat template."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {token: i for i, token in enumerate(["<s>", "</s>", *alphabet, "th"])}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [("t", "h")]))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    template = (
        "{% for m in messages %}<s>{{ m.content }}{% endfor %}{{ ':' * add_generation_prompt }}"
    )
    return transformers.TokenizersBackend(
        tokenizer_object=backend, bos_token="<s>", eos_token="</s>", chat_template=template
    )


def text_decoder(**settings):
    """For that tokenizer. Its weights are large enough that the next token depends on the text."""
    sizes = {"vocab_size": 259, "num_hidden_layers": 1, "max_position_embeddings": 64}
    ids = {"bos_token_id": 0, "eos_token_id": 1}
    return decoder(
        **sizes | ids | {"initializer_range": 0.3, "tie_word_embeddings": False} | settings
    )


def in_pieces(run, tokens, lengths):
    positions = torch.arange(tokens.shape[1]).split(lengths)
    return torch.cat([run(tokens[:, each], each)[0] for each in positions], 1)


@torch.no_grad()
def writing_letters(model):
    """Makes its likeliest tokens letters, so that each token is a whole character of its text."""
    vocabulary = byte_tokenizer().vocab
    letters = [i for token, i in vocabulary.items() if token.isascii() and token.isalpha()]
    model.get_output_embeddings().weight[letters] *= 10
    return model


def own_tokens(prompt, count, **settings):
    """Returns what transformers itself generates, with the checkpoint in ./model."""
    model = transformers.AutoModelForCausalLM.from_pretrained("model")
    inputs = byte_tokenizer()(prompt, return_tensors="pt")
    tokens = model.generate(**inputs, max_new_tokens=count, **{"do_sample": False} | settings)
    return tokens[0, inputs.input_ids.shape[1] :].tolist()


def word_tokenizer():
    """A tokenizer of BERT's kind, with a few words."""
    words = "[PAD] [UNK] [CLS] [SEP] [MASK] how many people live in berlin has about million"
    return transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words.split())})
