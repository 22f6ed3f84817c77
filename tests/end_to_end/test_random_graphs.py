"""A few of the graphs that `./dev fuzz` runs by the thousand."""

import pytest

from tools.random_graphs.check import check_seed


@pytest.mark.parametrize("seed", range(8))
def test_a_random_graph_gives_eagers_answer(seed, monkeypatch):
    monkeypatch.setenv("VKQ_TUNING", "mobile" if seed % 4 < 2 else "software")
    check_seed(seed)
