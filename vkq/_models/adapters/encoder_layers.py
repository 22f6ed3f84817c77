"""Stand-ins for the layers of encoders that take no dynamic length, or branch on their data."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers.modeling_outputs import BaseModelOutput

from vkq._models.adapters.stand_ins import StandIns


def _fourier_mixing(_layer: Any, x: Tensor) -> tuple[Tensor]:
    """FNet's: the real part of a transform over the tokens and the channels."""
    spectrum, places = torch.fft.fft(x), torch.arange(x.shape[1])
    count = places[-1] + 1
    angles = (places[:, None] * places % count) / count * (2 * math.pi)
    return (angles.cos() @ spectrum.real + angles.sin() @ spectrum.imag,)


def _longformer_layers(encoder: Any, x: Tensor, attention_mask: Tensor, **_: object) -> Any:
    for layer in encoder.layer:
        x = layer(x, attention_mask=attention_mask)[0]
    results = BaseModelOutput(last_hidden_state=x)
    results.global_attentions = None
    return results


def _longformer_attention(layer: Any, x: Tensor, attention_mask: Tensor, **_: object) -> Any:
    """A token sees its window and the global tokens. Those see all, by weights of their own."""

    def attend(projections: tuple[Any, ...], visible: Tensor) -> Tensor:
        heads = (
            each(x).unflatten(2, (layer.num_heads, -1)).transpose(1, 2) for each in projections
        )
        queries, keys, values = heads
        results = scaled_dot_product_attention(queries, keys, values, visible[:, None])
        return results.transpose(1, 2).flatten(2)

    exists, is_global, places = attention_mask >= 0, attention_mask > 0, torch.arange(x.shape[1])
    is_near = (places[:, None] - places).abs() <= layer.one_sided_attn_window_size
    local = attend(
        (layer.query, layer.key, layer.value), is_near & exists[:, None] | is_global[:, None]
    )
    whole = attend((layer.query_global, layer.key_global, layer.value_global), exists[:, None])
    return (torch.where(is_global[..., None], whole, local) * exists[..., None],)


def _unpadded(_model: Any, **given: Any) -> tuple[Any, ...]:
    """Longformer pads a text to whole windows, which its stand-in does not need."""
    names = "input_ids", "attention_mask", "token_type_ids", "position_ids", "inputs_embeds"
    return 0, *(given[name] for name in names)


def _default_language(model: Any, *args: Any, original: Callable[..., Any], **kwargs: Any) -> Any:
    """X-MOD picks each text's adapter by its data. The file has the default language's alone."""
    for layer in model.encoder.layer:
        layer.output.language = model.config.default_language
    return original(model, *args, **kwargs)


def _language_adapter(layer: Any, _languages: Tensor, x: Tensor) -> Tensor:
    norm = layer.adapter_layer_norm or (layer.LayerNorm if layer.adapter_reuse_layer_norm else None)
    normalized = norm(x) if norm else x
    adapted: Tensor = layer.adapter_modules[layer.language](normalized)
    return adapted + (normalized if layer.ln_before_adapter else x)


LAYER_STAND_INS: StandIns = {
    "FNetBasicFourierTransform.forward": _fourier_mixing,
    "LongformerEncoder.forward": _longformer_layers,
    "LongformerSelfAttention.forward": _longformer_attention,
    "LongformerModel._pad_to_window_size": _unpadded,
    "XmodModel.forward": _default_language,
    "XmodOutput.lang_adapter": _language_adapter,
}
