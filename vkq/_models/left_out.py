"""Refuses to export a model without a part of it, unless the user has asked to leave that out."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from torch.export import ExportedProgram
from torch.nn import Module
from transformers import PreTrainedModel

from vkq._quantize.scheme_choice import names_match

_MOST_NAMED = 4
# Checkpoints often keep these, and the model's own library never reads them.
_LEFTOVERS = (
    *("pooler", "seq_relationship", "sop_classifier", "lm_predictions", "mask_predictions"),
    *("mask_token", "masked_spec_embed", "quantizer", "project_q", "project_hid"),
    *("aux*", "criterion", "loss*", "mtp*"),
    # Constants, which older releases of transformers saved.
    *("position_ids", "masked_bias", "_float_tensor", "attn.attention.bias", "inv_freq"),
)


def _is_leftover(name: str) -> bool:
    return any(names_match(name, each) for each in _LEFTOVERS)


class LeftOut:
    """The parts that the user's `leave_out` names."""

    def __init__(self, patterns: list[str]) -> None:
        self._patterns, self._unmatched = patterns, set(patterns)

    def keep_only_text(self, model: Any) -> None:
        """Adds a language model's towers, and all else that its tokens need not pass through."""
        table = model.get_input_embeddings()
        for name, module in model.named_modules():
            if _is_part(model, name, module) and table not in module.modules():
                self._patterns.append(name)

    def has(self, name: str) -> bool:
        matching = {each for each in self._patterns if names_match(name, each)}
        self._unmatched -= matching
        return bool(matching)

    def allow(self, names: Iterable[str], cause: str) -> None:
        """Raises ValueError unless each of these parts may be left out."""
        lost = [name for name in names if not self.has(name) and not _is_leftover(name)]
        if lost:
            more = len(lost) - _MOST_NAMED
            listed = ", ".join(lost[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
            part = re.sub(r"\.(weight|bias)$", "", lost[0])
            raise ValueError(
                f"the file would lose {listed}: {cause}. "
                f'To export it all the same, name each such part, as in `leave_out="{part}"`'
            )

    def check_patterns(self, still_possible: Collection[str] = ()) -> None:
        """Raises ValueError for a pattern that has named no part, and names none of these."""
        for pattern in sorted(self._unmatched):
            if not any(names_match(name, pattern) for name in still_possible):
                raise ValueError(
                    f"`leave_out` {pattern} names no part that the file can do without"
                )


def tower_name(model: Any, modality: str) -> str | None:
    """Returns the name of a language model's encoder of "image" or "audio", if it has one."""
    tower = model.get_encoder(modality=modality)
    return next((name for name, each in model.named_modules() if name and each is tower), None)


def unexported_parts(model: Any, programs: Iterable[ExportedProgram]) -> list[str]:
    """Returns the names of the heads and towers of which no program reads a weight."""
    used = {address for program in programs for address in _addresses_read_by(program)}
    unused = _unused_modules(model, used, "")
    return [name for name, module in unused if _is_part(model, name, module)]


def _is_part(model: Any, name: str, module: Module) -> bool:
    """Returns whether it is a head, a tower, or what else stands beside a language model.

    A deeper layer may be unused by the model's own call too, as a tower's last norm is.
    """
    is_a_decoder = model.can_generate() and not model.config.is_encoder_decoder
    holds_a_decoder = is_a_decoder and model.get_decoder() is not model.base_model
    parents = ("", model.base_model_prefix) if holds_a_decoder else ("",)
    return name.rpartition(".")[0] in parents or isinstance(module, PreTrainedModel)


def _addresses_read_by(program: ExportedProgram) -> Iterator[int]:
    """Yields those of its weights. Tied weights have several names, and one address."""
    names = program.graph_signature.inputs_to_parameters
    for node in program.graph.find_nodes(op="placeholder"):
        if node.users and node.name in names:
            yield program.state_dict[names[node.name]].data_ptr()


def _unused_modules(module: Module, used: set[int], name: str) -> Iterator[tuple[str, Module]]:
    """Yields the largest modules of which no weight is used."""
    addresses = {each.data_ptr() for each in module.parameters()}
    if addresses and not addresses & used:
        yield name, module
    elif not addresses <= used:
        for own, child in module.named_children():
            yield from _unused_modules(child, used, f"{name}.{own}".lstrip("."))
