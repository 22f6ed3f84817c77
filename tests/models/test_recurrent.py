"""A recurrent decoder's state. test_families.py holds each family to transformers' logits."""

import pytest
import torch

from support.programs import assert_each_node_agrees, kernels, load, lower_folded
from support.reference import relative_error
from support.transformers import export_decoder, in_pieces, quantized
from tools.families import FAMILIES

TOKENS = torch.randint(96, (1, 14), generator=torch.Generator().manual_seed(0))


@torch.no_grad()
def test_a_state_cannot_go_back_except_to_the_start():
    program = export_decoder(quantized(FAMILIES["Mamba"].tiny(), "8da4w"))
    edge = lower_folded(program)
    assert kernels(edge).count("recurrence") == 1
    run = load(edge)
    first = in_pieces(run, TOKENS, [13, 1])
    run(TOKENS[:, :13], torch.arange(13))
    for position in (7, 14):
        with pytest.raises(RuntimeError, match=f"position {position} does not follow 12"):
            run(TOKENS[:, :1], torch.tensor([position]))
    assert relative_error(run(TOKENS[:, 13:], torch.tensor([13]))[0], first[:, 13:]) == 0
    assert_each_node_agrees(program, input_ids=TOKENS, cache_position=torch.arange(14))
