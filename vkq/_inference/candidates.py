"""Lets the device pick the next token's candidates, so that no other logit is read back."""

import math
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessorList, TemperatureLogitsWarper, TopKLogitsWarper

from vkq._format import CANDIDATES
from vkq._inference.program import LoadedProgram


def candidates_suffice(
    program: LoadedProgram, processors: LogitsProcessorList, config: Any
) -> bool:
    """Returns whether `generate` would pick the same tokens from all the logits."""
    if not program.has_candidates or config.output_logits or config.output_scores:
        return False
    # A temperature keeps the tokens' order. Anything else, such as a penalty, may change it.
    others = [each for each in processors if type(each) is not TemperatureLogitsWarper]
    if not others:
        return not config.do_sample
    (count,), _ = program.output_sizes(CANDIDATES)
    return type(others[0]) is TopKLogitsWarper and others[0].top_k <= count


def candidates_as_logits(program: LoadedProgram, tokens: Tensor, positions: Tensor) -> Tensor:
    """Returns the last token's logits, with minus infinity for all that are no candidates."""
    scores, ids = program.call(CANDIDATES, tokens, positions)
    vocabulary = program.output_sizes("forward")[0][-1]
    return torch.full([vocabulary], -math.inf).index_put_([ids], scores.float())
