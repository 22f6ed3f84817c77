"""The constant methods from which ExecuTorch's TextLLMRunner learns how to call a decoder."""

from typing import Any


def decoder_metadata(
    model: Any, tokenizer: Any = None, context: int = 2048, max_tokens: int = 128
) -> dict[str, Any]:
    """Describes a decoder to ExecuTorch's TextLLMRunner and to `vkq.load`.

    Args:
        model: A transformers language model or encoder-decoder.
        tokenizer: Its end token joins the model's.
        context: As the decoder was exported.
        max_tokens: As the decoder was exported.

    Returns:
        The `constant_methods` to give `vkq.export`.
    """
    sources = [model.generation_config, model.config.get_text_config(), tokenizer]
    metadata: dict[str, Any] = {
        "get_max_seq_len": max_tokens,
        "get_max_context_len": context,
        "enable_dynamic_shape": True,
        "use_kv_cache": True,
        "use_sdpa_with_kv_cache": False,
    }
    from vkq._models.caches.caches import is_recurrent, layer_kinds  # transformers is optional

    if any(map(is_recurrent, layer_kinds(model, context))):
        metadata["is_recurrent"] = True  # so a call cannot go back to an earlier position
    if model.config.is_encoder_decoder:
        metadata["decoder_start_token_id"] = start_token(model)
    begins, ends = _ids(sources, "bos_token_id"), _ids(sources, "eos_token_id")
    return (
        metadata
        | ({"get_bos_id": begins[0]} if begins else {})
        | ({"get_eos_ids": ends} if ends else {})
    )


def start_token(model: Any) -> int:
    """Returns the token with which an encoder-decoder starts each answer."""
    for name in ("decoder_start_token_id", "bos_token_id"):  # in the order of `generate`
        if tokens := _ids([model.generation_config, model.config], name):
            return tokens[0]
    raise ValueError("the model's configuration has no decoder_start_token_id")


def _ids(sources: list[Any], name: str) -> list[int]:
    """Each source has one, a list, or none. A chat model's turn may end with any of them."""
    found = [getattr(source, name, None) for source in sources]
    lists = [each if isinstance(each, list) else [each] for each in found if each is not None]
    return list(dict.fromkeys(token for each in lists for token in each))
