"""recurrence.comp. tests/models holds the operator itself to transformers' scans."""

import torch
from torch import rand, randn
from torch.nn.functional import normalize

from support.kernels import Batch
from support.reference import assert_close


def test_each_rule_at_widths_that_take_one_thread_or_a_team(tuning):
    batch = Batch()
    for width, tokens, rule in [
        (16, 9, "rates"),
        (6, 1, "rates"),
        (128, 5, "delta"),
        (40, 7, "decays"),
        (128, 17, "decays"),  # two rounds of tokens, and one more
        (300, 9, "delta"),
        (32, 3, "rates"),
    ]:
        queries, keys = normalize(randn(2, 2, tokens, 3, width), dim=-1).unbind()
        values, gains = randn(2, tokens, 3, 5), rand(2, tokens, 3, 5 if rule == "rates" else 1)
        decays = (None, -rand(5, width)) if rule == "rates" else (-rand(2, tokens, 3, 1), None)
        state = randn(2, 3, width, 5).mT if rule == "delta" else randn(2, 3, 5, width)
        arguments = queries, keys, values, gains, state, *decays, rule == "delta"
        batch.add(torch.ops.vkq.recurrence, *arguments)
        if rule != "rates":
            along_width = -rand(2, tokens, 3, width), None, rule == "delta", True
            batch.add(torch.ops.vkq.recurrence, *arguments[:5], *along_width)
    batch.check(assert_close)
