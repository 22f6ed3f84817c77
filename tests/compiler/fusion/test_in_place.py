import pytest
import torch

from support.passes import try_pass
from vkq.backend.fusion.in_place import scatter_in_place


def update(model):
    return try_pass(
        scatter_in_place, model, torch.randn(1, 4), torch.tensor([2]), cache=torch.randn(3, 4)
    )


def test_a_cache_is_written_where_it_lies():
    def model(x, index, cache):
        cache[index] = x + cache[:1]
        return cache.sum(0)

    def plain(x, index, cache):
        cache[index] = x
        return cache.sum(0)

    found = update(plain)
    ((host, _),) = found.graph.aliases.values()
    assert host is found.graph.states[0].value.storage
    assert not update(model).changed  # its formula reads the cache while it writes


def reads_the_old_content_afterwards(x, index, cache):
    old = cache.clone()
    cache[index] = x
    return cache - old


def overwrites_what_it_returns(x, index, cache):
    cache[index] = x
    seen = cache.clone()
    cache.copy_(seen[1].expand(3, 4))
    return seen


@pytest.mark.parametrize("model", [reads_the_old_content_afterwards, overwrites_what_it_returns])
def test_near_misses(model):
    assert not update(model).changed
