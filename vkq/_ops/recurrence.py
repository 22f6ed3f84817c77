"""The scan of Mamba, of Mamba-2 and of the gated delta rule, as one operator."""

import torch
from torch import Tensor


@torch.library.custom_op("vkq::recurrence", mutates_args=())
def recurrence(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    gains: Tensor,
    state: Tensor,
    log_decays: Tensor | None,
    rates: Tensor | None,
    corrects: bool,
    decays_along_width: bool = False,
) -> tuple[Tensor, Tensor]:
    """Each token decays the state, writes its value under its key, and reads with its query.

    Values are [batch, tokens, heads, channels], and the gains and `log_decays` broadcast to that.
    Queries and keys are [batch, tokens, heads, width], and the state [batch, heads, channels,
    width]. With `rates`, which broadcast to the state, a decay is exp(gain * rate) instead. With
    `corrects`, what the state holds under the key is first taken off the value: the delta rule.
    With `decays_along_width`, `log_decays` has the keys' shape instead.

    Returns the results, in the values' shape, and the last state.
    """
    results, last = torch.empty(values.shape, dtype=values.dtype), state.float()
    for token in range(values.shape[1]):
        query, key = (each[:, token, :, None].float() for each in (queries, keys))
        value, gain = values[:, token, ..., None], gains[:, token, ..., None]
        if rates is not None:
            last = last * (gain * rates).exp()
        elif log_decays is not None:
            last = last * log_decays[:, token].unsqueeze(-2 if decays_along_width else -1).exp()
        held = (last * key).sum(3, keepdim=True) if corrects else 0
        last = last + key * (gain * (value - held))
        results[:, token] = (last * query).sum(3)
    return results, torch.empty(state.shape, dtype=state.dtype).copy_(last)


@recurrence.register_fake
def _results_like(
    queries: Tensor, keys: Tensor, values: Tensor, gains: Tensor, state: Tensor, *_: object
) -> tuple[Tensor, Tensor]:
    return values.new_empty(values.shape), state.new_empty(state.shape)
