"""The whole models by which kernels are judged. Their weights are random."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor

import vkq
from tools.benchmarks import in_tree_llm
from tools.benchmarks.memory import LLAMA_1B
from tools.benchmarks.peers import lower, lower_encoder
from vkq import recipes
from vkq._format.schemes import CAUTIOUS_SCHEME, DEFAULT_SCHEME

VKQ, IN_TREE = "vkq", "in-tree"
# A decoder is exported with few layers and a part of its vocabulary, and its counts are scaled up.
EXPORTED_LAYERS, VOCABULARY_PARTS = 3, 16
_PIECE = 128  # the most tokens in one call
_MINILM_TOKENS = 64


@dataclass(frozen=True)
class Task:
    """Work for a model: some calls, each of which is made so many times."""

    name: str
    calls: tuple[tuple[Callable[[str], list[Tensor]], int], ...]  # from a backend to the inputs
    tokens: int = 0
    least_speedup: float = 0  # over the in-tree backend
    # The in-tree backend's, on the Adreno 750 of a Galaxy S24.
    published_ms: float = 0


@dataclass(frozen=True)
class Model:
    name: str
    export: Callable[[str], bytes | None]  # for a backend; None if that cannot take it
    tasks: tuple[Task, ...]
    layers: int = 0  # of a decoder that is exported with fewer
    routes: bool = False  # whether its data decide which weights are read


def _tokens(start: int, count: int, backend: str) -> list[Tensor]:
    tokens = torch.randint(1000, (1, count), generator=torch.Generator().manual_seed(0))
    positions = torch.arange(start, start + count)
    return [tokens, positions[:1] if backend == IN_TREE else positions]


def _call(name: str, start: int, count: int, **more: float) -> Task:
    return Task(name, ((partial(_tokens, start, count), 1),), count, **more)


def _decoder(model: Any) -> bytes:
    recipes.quantize(model.eval(), DEFAULT_SCHEME)
    return bytes(vkq.export(recipes.export_decoder(model, kv_cache="fp16", logits="last")).buffer)


def _llama(backend: str) -> bytes:
    cut = {"num_hidden_layers": EXPORTED_LAYERS}
    cut["vocab_size"] = LLAMA_1B["vocab_size"] // VOCABULARY_PARTS
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**LLAMA_1B | cut))
    return in_tree_llm.export(model) if backend == IN_TREE else _decoder(model)


def _experts(backend: str) -> bytes | None:
    config = transformers.Qwen3MoeConfig(
        hidden_size=1024,
        moe_intermediate_size=512,
        num_experts=32,
        num_experts_per_tok=8,
        num_attention_heads=16,
        num_key_value_heads=8,
        num_hidden_layers=1,
        vocab_size=1024,
    )
    return None if backend == IN_TREE else _decoder(transformers.Qwen3MoeForCausalLM(config))


def _whisper(backend: str) -> bytes | None:
    encoder = transformers.WhisperModel(transformers.WhisperConfig()).eval().encoder
    recipes.quantize(encoder, CAUTIOUS_SCHEME, embeddings=False)
    return lower(backend, encoder, [torch.randn(1, 80, 3000)])


def _sentence(backend: str) -> list[Tensor]:
    tokens = _tokens(0, _MINILM_TOKENS, backend)[0]
    no_penalties = torch.zeros(1, 1, _MINILM_TOKENS, _MINILM_TOKENS)
    return [tokens, no_penalties if backend == IN_TREE else torch.ones_like(tokens)]


def _minilm(backend: str) -> bytes | None:
    sizes = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
    model = transformers.BertModel(
        transformers.BertConfig(vocab_size=1024, **sizes), add_pooling_layer=False
    )
    return lower_encoder(backend, model, _sentence(backend))


def _in_int8(model: Any, backend: str) -> bytes | None:
    image = torch.randn(1, 3, 224, 224)
    return lower(backend, recipes.quantize_static(model.eval(), [image]), [image])


def _resnet(backend: str) -> bytes | None:
    config = transformers.ResNetConfig(num_labels=1000)
    return _in_int8(transformers.ResNetForImageClassification(config), backend)


def _mobilenet(backend: str) -> bytes | None:
    config = transformers.MobileNetV2Config(num_labels=1000, initializer_range=0.2)
    return _in_int8(transformers.MobileNetV2ForImageClassification(config), backend)


class _Picking(torch.nn.Module):
    def forward(self, logits: Tensor) -> Any:
        return logits.topk(64)


def _picking(backend: str) -> bytes | None:
    """What `generate` adds to a decoder's call, at its whole vocabulary."""
    logits = torch.zeros(int(LLAMA_1B["vocab_size"]))
    return None if backend == IN_TREE else lower(backend, _Picking(), [logits])


def _once(name: str, inputs: Any = lambda _: [], published_ms: float = 0) -> tuple[Task]:
    return (Task(name, ((inputs, 1),), least_speedup=2, published_ms=published_ms),)


ONE_TOKEN = _call("one token", _PIECE, 1, published_ms=1000 / 56)
_LATE_TOKEN = _call("one token after 1,024", 1024, 1)
# Each with the single token that it is compared to.
FEW_TOKENS = {
    _call("4 tokens", _PIECE, 4): ONE_TOKEN,
    _call("8 tokens", _PIECE, 8): ONE_TOKEN,
    _call("2 tokens after 1,024", 1024, 2): _LATE_TOKEN,
    _call("8 tokens after 1,024", 1024, 8): _LATE_TOKEN,
}
_PROMPT = _call("prompt of 128", 0, _PIECE, least_speedup=3, published_ms=1000 * _PIECE / 724)
# Its four calls grow evenly, so the first and the last stand for them all.
_LONG_PROMPT = Task(
    "prompt of 512",
    ((_PROMPT.calls[0][0], 2), (partial(_tokens, 3 * _PIECE, _PIECE), 2)),
    tokens=4 * _PIECE,
    least_speedup=3,
)

MODELS = {
    "llama": Model(
        "Llama 3.2 1B",
        _llama,
        (ONE_TOKEN, _LATE_TOKEN, *FEW_TOKENS, _PROMPT, _LONG_PROMPT),
        layers=LLAMA_1B["num_hidden_layers"],
    ),
    "picking": Model("Llama's candidates", _picking, (Task("64", ((lambda _: [], 1),)),)),
    "whisper": Model("Whisper-tiny's encoder", _whisper, _once("30 seconds")),
    "minilm": Model("MiniLM", _minilm, _once("64 tokens", _sentence)),
    "resnet": Model("ResNet-50", _resnet, _once("int8", published_ms=6.8)),
    "mobilenet": Model("MobileNetV2", _mobilenet, _once("int8")),
    "experts": Model(
        "A layer with 8 of 32 experts",
        _experts,
        (_call("one token", 0, 1), _call("prompt of 128", 0, _PIECE)),
        routes=True,
    ),
}


def least_token_bytes() -> float:
    """Returns what `ONE_TOKEN` must read: Llama's weights with their scales, and its cache."""
    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**LLAMA_1B))
    config = model.config
    weights = sum(m.weight.numel() for m in model.modules() if isinstance(m, torch.nn.Linear))
    cached = 2 * config.num_hidden_layers * config.num_key_value_heads * config.head_dim * _PIECE
    return float(weights * (4 + 16 / 32) / 8 + cached * 2)
