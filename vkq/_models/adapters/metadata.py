"""The constant methods from which ExecuTorch's TextLLMRunner learns how to call a decoder."""

from typing import Any


def runner_metadata(model: Any, tokenizer: Any, context: int, max_tokens: int) -> dict[str, Any]:
    sources = [model.generation_config, model.config.get_text_config(), tokenizer]
    metadata = {
        "get_max_seq_len": max_tokens,
        "get_max_context_len": context,
        "enable_dynamic_shape": True,
        "use_kv_cache": True,
        "use_sdpa_with_kv_cache": False,
    }
    from vkq._models.caches.caches import is_recurrent, layer_kinds  # transformers is optional

    if any(map(is_recurrent, layer_kinds(model, context))):
        metadata["is_recurrent"] = True  # so a call cannot go back to an earlier position
    begins, ends = _ids(sources, "bos_token_id"), _ids(sources, "eos_token_id")
    return (
        metadata
        | ({"get_bos_id": begins[0]} if begins else {})
        | ({"get_eos_ids": ends} if ends else {})
    )


def _ids(sources: list[Any], name: str) -> list[int]:
    """Each source has one, a list, or none. A chat model's turn may end with any of them."""
    found = [getattr(source, name, None) for source in sources]
    lists = [each if isinstance(each, list) else [each] for each in found if each is not None]
    return list(dict.fromkeys(token for each in lists for token in each))
