"""A state that the trace would lose is refused. An attribute that is no state is let be."""

import copy
import itertools
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from torch import nn

import vkq
from support.programs import Function, load
from support.reference import assert_close
from vkq import recipes


class Smoother:
    mean = 0

    def __call__(self, x):
        self.mean = (self.mean + x) / 2
        return self.mean


class Slotted:
    __slots__ = ("count",)

    def __init__(self):
        self.count = 0


class Keeper(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step, self.linear = step, nn.Linear(4, 4)
        self.total, self.last, self.count, self.history = torch.zeros(1, 4), None, 0, []
        self.held = SimpleNamespace(line=[torch.zeros(1, 4) for _ in range(50)], log={"a": []})
        self.seen, self.pair, self.smoother = set(), ([], 1), Smoother()
        self.chain, self.line = [None] * 50, deque([torch.zeros(1, 4)] * 50, maxlen=50)
        self.deep = {"layers": [SimpleNamespace(caches=[{"last": torch.zeros(1, 4)}])]}
        self.ticks, self.array, self.slotted = itertools.count(1), np.zeros(1), Slotted()
        self.register_buffer("growing", torch.zeros(0, 4))
        self.register_buffer("table", None)
        self.fp4 = torch.zeros(2, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
        self.sparse = torch.eye(2).to_sparse()
        self.register_buffer("buffer", torch.zeros(1, 4))
        self.register_buffer("integers", torch.zeros(1, 4, dtype=torch.long))

    def forward(self, x):
        return self.linear(self.step(self, x))


def in_an_attribute(self, x):
    self.total = self.total + x
    return self.total


def from_none(self, x):
    previous, self.last = self.last, x
    return x if previous is None else previous


def in_a_counter(self, x):
    self.count += 1
    return x * self.count


def in_a_list(self, x):
    self.history.append(x)
    return sum(self.history)


def in_an_objects_delay_line(self, x):
    self.held.line.append(x)
    return self.held.line.pop(0) + x


def of_tokens(self, x):
    previous, self.last = self.last, x
    return (x if previous is None else previous).float()


def in_a_buffer_of_another_dtype(self, x):
    self.integers = self.integers + x
    return self.integers


def after_many_calls(self, x):
    self.count += 1
    return x * (2.0 if self.count > 1000 else 1.0)


def past_a_far_threshold(self, x):
    self.total = self.total + x
    return torch.where(self.total > 1000, x, -x)


def written_into_a_tensor(self, x):
    self.total, doubled = self.total + x, x * 2
    doubled[:] = self.total > 1000
    return doubled


def added_to_a_buffer(self, x):
    self.total = self.total + x
    self.buffer += self.total > 1000
    return x * 2


def in_a_length(self, x):
    self.pair[0].append(x)
    return x * (len(self.pair[0]) < 1000)


def in_a_set(self, x):
    self.seen.add(len(self.seen))
    return x * (1000 in self.seen)


def in_a_chain_of_nones(self, x):
    self.chain[:] = [x, *self.chain[:-1]]
    return x * 2 if self.chain[-1] is None else self.chain[-1]


def in_a_callable_object(self, x):
    return self.smoother(x)


def in_the_first_call(self, x):
    self.last = x if self.last is None else self.last
    return x - self.last


def late_in_a_buffer_of_another_dtype(self, x):
    self.integers = self.integers + x
    return x * (self.integers < 1000)


def in_a_line_of_one_tensor(self, x):
    oldest = self.line[0]
    self.line.append(x)
    return oldest + x


def made_late_and_written_in_place(self, x):
    self.last = torch.zeros_like(x) if self.last is None else self.last
    self.last += x
    return x * (self.last < 1000)


def behind_a_type_test(self, x):
    previous, self.last = self.last, x
    return torch.where(previous > 1000, previous, x) if torch.is_tensor(previous) else x


def from_the_first_input_and_late(self, x):
    self.last = x if self.last is None else self.last
    return torch.where(self.buffer.add_(1) > 1000, self.last, x)


def deep_in_an_attribute(self, x):
    cache = self.deep["layers"][0].caches[0]
    previous, cache["last"] = cache["last"], x
    return previous + x


def in_a_growing_buffer(self, x):
    self.growing = torch.cat([self.growing, x])
    return self.growing.mean(0, keepdim=True)


def in_an_array(self, x):
    self.array += 1
    return x * float(self.array[0] > 1000)


def in_a_slot(self, x):
    self.slotted.count += 1
    return x * (self.slotted.count > 1000)


def in_an_iterator(self, x):
    return x * next(self.ticks)


def by_data(self, x):
    self.buffer.data = self.buffer + x
    return self.buffer


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (in_an_attribute, "changes 0.total, and its later calls"),
        (from_none, "changes 0.last,"),
        (in_a_counter, "changes 0.count,"),
        (in_a_list, "changes 0.history,"),
        (in_an_objects_delay_line, "changes 0.held,"),
        (of_tokens, "changes 0.last,"),
        (in_a_buffer_of_another_dtype, "changes 0.integers,"),
        (after_many_calls, "changes 0.count,"),
        (past_a_far_threshold, "changes 0.total,"),
        (written_into_a_tensor, "changes 0.total,"),
        (added_to_a_buffer, "changes 0.total,"),
        (in_a_length, "changes 0.pair,"),
        (in_a_set, "changes 0.seen,"),
        (in_a_chain_of_nones, "changes 0.chain,"),
        (in_a_callable_object, "changes 0.smoother,"),
        (in_the_first_call, "changes 0.last,"),
        (late_in_a_buffer_of_another_dtype, "changes 0.integers,"),
        (in_a_line_of_one_tensor, "changes 0.line,"),
        (made_late_and_written_in_place, "changes 0.last,"),
        (behind_a_type_test, "changes 0.last,"),
        (from_the_first_input_and_late, "changes 0.last,"),
        (deep_in_an_attribute, "changes 0.deep,"),
        (in_a_growing_buffer, "changes 0.growing,"),
        (in_an_array, "changes 0.array,"),
        (in_a_slot, "changes 0.slotted,"),
        (in_an_iterator, "answers one input in two ways"),
        (by_data, r"assigns to a tensor's `\.data`"),
    ],
)
def test_a_state_that_the_trace_loses_is_refused(step, cause):
    keeper, x = Keeper(step), torch.zeros(1, 4, dtype=torch.long if step is of_tokens else None)
    model = nn.Sequential(keeper).eval()
    with pytest.raises(ValueError, match=cause):
        vkq.export(model, (x,))
    with pytest.raises(ValueError, match=cause):
        recipes.quantize_static(model, [x])
    assert (keeper.last, keeper.count, keeper.history) == (None, 0, [])
    assert (keeper.seen, keeper.pair, vars(keeper.smoother)) == (set(), ([], 1), {})
    assert keeper.array[0] == keeper.slotted.count == 0
    tensors = keeper.total, keeper.buffer, keeper.integers, *keeper.held.line
    assert not any(each.any() for each in tensors)


def with_a_cache(self, x):
    if self.last is None:
        self.last = torch.arange(4.0)
    return x + self.last


def with_a_note_beside_a_buffer(self, x):
    self.last, self.count = x.sigmoid(), self.count + 1
    self.held.log["a"].append(x)
    return self.buffer.add_(x) * 2


def with_a_cache_in_a_buffer(self, x):
    self.table = torch.arange(4.0) if self.table is None else self.table
    return x + self.table


def with_the_last_item_of_a_log(self, x):
    self.history.append(x * 2)
    return self.history[-1]


def with_statistics(self, x):
    self.total = torch.maximum(0.9 * self.total.detach(), x.abs())
    self.history += [x.mean()]
    return x * 2


def with_a_constant_that_is_viewed_anew(self, x):
    self.total = self.total.to(x).view(1, -1)
    return x + self.total


@pytest.mark.parametrize(
    "step",
    [
        with_a_cache,
        with_a_note_beside_a_buffer,
        with_a_cache_in_a_buffer,
        with_the_last_item_of_a_log,
        with_statistics,
        with_a_constant_that_is_viewed_anew,
    ],
)
def test_an_attribute_that_no_answer_depends_on_is_no_state(step):
    model = Keeper(step).eval()
    nn.utils.spectral_norm(model.linear)  # its hook sets the weight on each call
    run = load(vkq.export(model.eval(), (torch.ones(1, 4),)).buffer)
    assert not model.buffer.any()
    assert (model.held.log, model.table) == ({"a": []}, None)
    for x in torch.randn(3, 1, 4):
        assert_close(run(x), model(x).detach())


def test_the_trial_leaves_the_weights_as_they_were():
    def halving_once(self, x):
        if not self.count:
            self.count = 1
            self.linear.weight.div_(2)
        self.last = x if self.last is None else self.last + x
        return self.last

    model = Keeper(halving_once)
    weight = model.linear.weight.clone()
    with pytest.raises(ValueError, match="changes last,"):
        vkq.export(model, (torch.ones(1, 4),))
    assert torch.equal(model.linear.weight, weight)


class Penultimate(nn.Module):
    def __init__(self):
        super().__init__()
        sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
        self.bert = transformers.BertModel(
            transformers.BertConfig(vocab_size=16, num_hidden_layers=2, **sizes)
        )

    def forward(self, tokens):
        return self.bert(tokens, output_hidden_states=True).hidden_states[-2]


@pytest.mark.usefixtures("no_gradients")
def test_hooks_that_a_first_call_installs_do_not_pile_up():
    model, tokens = Penultimate().eval(), torch.arange(8)[None]
    expected = copy.deepcopy(model)(tokens)
    assert_close(load(vkq.export(model, (tokens,)).buffer)(tokens), expected)
    recipes.quantize(model, "8w", calibration=[tokens])
    assert len(model.bert(tokens, output_hidden_states=True).hidden_states) == 3


def test_one_example_tensor_for_two_arguments():
    x, y = torch.randn(2, 3, 4)
    model = Function(lambda a, b: a - 2 * b)
    assert_close(load(vkq.export(model, (x, x)).buffer)(x, y), x - 2 * y)
    sum_of_both = recipes.quantize_static(Function(lambda a, b: a + b), [(x, x)])
    assert sum_of_both(x, torch.zeros(3, 4)).allclose(x, atol=0.1)
