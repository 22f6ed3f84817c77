"""Reads how sentence-transformers makes an embedding of a model's hidden states."""

from pathlib import Path

from vkq._files.side_files import read_json, read_json_list

# Older releases of the library write a flag for each mode.
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}


def embedding_steps(folder: Path) -> list[str]:
    """Returns the steps in their order, such as ["mean", "Normalize"].

    A module other than pooling goes by its class's name, so that `embed` can refuse one that it
    does not know.
    """
    if not (folder / "modules.json").exists():
        return ["mean"]  # as the library does for a plain transformers model
    steps = []
    if _setting(folder / "config_sentence_transformers.json", "default_prompt_name"):
        steps.append("a default prompt")
    if _setting(folder / "sentence_bert_config.json", "do_lower_case"):
        steps.append("lowercase")
    for module in read_json_list(folder / "modules.json"):
        name = str(module.get("type")).rpartition(".")[2]
        if name == "Pooling":
            steps.append(_pooling_mode(folder / module.get("path", "") / "config.json"))
        elif name != "Transformer":
            steps.append(name)
    return steps or ["no pooling"]


def _setting(path: Path, name: str) -> object:
    return read_json(path).get(name) if path.exists() else None


def _pooling_mode(path: Path) -> str:
    config = read_json(path)
    flagged = [mode for flag, mode in _POOLING_FLAGS.items() if config.get(flag)]
    modes = config.get("pooling_mode") or flagged or "mean"
    return modes if isinstance(modes, str) else " and ".join(modes)
