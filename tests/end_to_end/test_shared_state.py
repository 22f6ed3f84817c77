"""Buffers that methods share on the device, and state that is reset without a load."""

import threading

import pytest
import torch
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime

import vkq
from support.programs import cpu_operators, export, load, plans
from support.reference import assert_close, assert_same
from support.transformers import decoder, quantized
from tools.cpu_nodes import left_on_the_cpu
from vkq import VkqPartitioner, recipes

X = torch.arange(4.0)


def add(x, total):
    (whole,) = total.chunk(1)  # PyTorch sees this write only once it has functionalized it
    whole.add_(x)
    return x * 2


def overwrite(x, total):
    total.copy_(x * 10)
    return x * 2


def read(x, total):
    return x + total


def methods(*functions, first=7.0):
    return {f.__name__: export(f, [X], total=torch.full([4], first)) for f in functions}


def folded(programs, **keywords):
    return vkq.export(programs, **keywords)


def partitioned(programs, **keywords):
    edge = to_edge_transform_and_lower(programs, partitioner=[VkqPartitioner(**keywords)])
    for name in programs:
        assert cpu_operators(edge, name) == []
        assert [len(plan["inputs"]) for plan in plans(edge, name)] == [1]
    return edge.to_executorch()


def calls(pte, **keywords):
    program = Runtime.get().load_program(pte, **keywords)
    return lambda name, x=X: program.load_method(name).execute([x])[0]


@pytest.mark.parametrize("route", [folded, partitioned])
def test_methods_of_one_load_share_a_buffer_and_two_loads_do_not(route, memory):
    pte = route(methods(add, overwrite, read), share_buffers=True).buffer
    one, other = calls(pte), calls(pte)
    one("add")
    assert_same([other("read")], X + 7)
    assert_same([one("read")], 2 * X + 7)  # it is loaded only now, and keeps what was written
    other("overwrite")
    other("add")
    assert_same([one("read"), other("read")], (2 * X + 7, 12 * X))
    with vkq.fresh_state():
        one("add")
        one("add")
        assert_same([one("read")], 3 * X + 7)
    assert_same([other("read")], 12 * X)


def test_with_weights_in_a_ptd_file(tmp_path):
    pte = folded(methods(add, read), share_buffers=True, external_weights="weights")
    pte.save(str(tmp_path / "model.pte"))
    pte.write_tensor_data_to_file(tmp_path)
    one, other = (calls(pte.buffer, data_path=tmp_path / "weights.ptd") for _ in range(2))
    one("add")
    assert_same([other("read"), one("read")], (X + 7, 2 * X + 7))


def test_separate_tensors_are_not_shared_unless_that_is_asked():
    call = calls(folded(methods(add, read)).buffer)
    call("add")
    assert_same([call("read")], X + 7)


class Reader(torch.nn.Module):
    def __init__(self, tensor):
        super().__init__()
        self.attribute = tensor  # not even a buffer

    def forward(self, x):
        return x + self.attribute


def each_with_its_own_partitioner(programs):
    partitioners = {name: [VkqPartitioner()] for name in programs}
    return to_edge_transform_and_lower(programs, partitioner=partitioners).to_executorch()


@pytest.mark.parametrize("route", [folded, partitioned, each_with_its_own_partitioner])
def test_methods_that_hold_one_tensor_share_it_whatever_its_name(route):
    total, other_total = torch.full([2, 4], 7.0)  # they have only their storage in common
    programs = {
        "add": export(add, [X], total=total),
        "read": export(lambda x, renamed: x + renamed, [X], renamed=total.detach()),
        "attribute": export(Reader(total), [X]),
        "other_overwrite": export(overwrite, [X], total=other_total),
        "other_read": export(read, [X], total=other_total),
    }
    call = calls(route(programs).buffer)
    call("add")
    call("other_overwrite")
    assert_same(
        [call("read"), call("attribute"), call("other_read")], (2 * X + 7, 2 * X + 7, 11 * X)
    )


def test_a_method_may_return_the_buffer_that_another_writes():
    total = torch.full([4], 7.0)
    getter = export(lambda x, total: total, [X], total=total)
    call = calls(folded({"add": export(add, [X], total=total), "get": getter}).buffer)
    call("add")
    assert_same([call("get")], X + 7)


@pytest.mark.parametrize(("kv_cache", "precision"), [("fp16", "fp32"), ("fp32", "fp16")])
def test_decode_reads_the_cache_that_prefill_wrote(kv_cache, precision):
    model, tokens = quantized(decoder(num_hidden_layers=1), "4w"), torch.randint(96, [1, 9])
    programs = {
        name: recipes.export_decoder(model, 32, most, kv_cache=kv_cache, logits=logits)
        for name, most, logits in [("prefill", 16, "last"), ("decode", 3, "all")]
    }
    pte = vkq.export(programs, share_buffers=True, precision=precision)
    program = Runtime.get().load_program(pte.buffer)
    program.load_method("prefill").execute([tokens[:, :8], torch.arange(8)])
    (logits,) = program.load_method("decode").execute([tokens[:, 8:], torch.tensor([8])])
    expected = model(tokens).logits[:, 8:]
    assert (logits - expected).norm() < 5e-3 * expected.norm()


@left_on_the_cpu("aten.atan2")
def test_a_buffer_that_cannot_be_shared_is_refused():
    def on_the_cpu(x, total):
        return torch.atan2(x, total) * 2

    with pytest.raises(ValueError, match="no method writes a buffer that another has"):
        folded(methods(read), share_buffers=True)
    with pytest.raises(ValueError, match="'total' different first values"):
        folded(methods(add) | methods(read, first=1.0), share_buffers=True)
    with pytest.raises(ValueError, match="'total', which cannot be shared on the device"):
        folded(methods(add, on_the_cpu), share_buffers=True)
    total = torch.zeros(4)
    writer = {"add": export(add, [X], total=total)}
    with pytest.raises(ValueError, match="'total', which cannot be shared on the device"):
        folded(writer | {"read": export(on_the_cpu, [X], total=total)})
    with pytest.raises(
        ValueError, match="writes 'total', and another holds a view of it as 'part'"
    ):
        folded(writer | {"read": export(lambda x, part: x + part, [X], part=total[2:3])})


def test_fresh_state_gives_a_new_loads_answers(memory):
    def model(x, ones, zeros):
        return ones.mul_(2) + zeros.add_(x)

    program = export(model, [X], ones=torch.ones(4), zeros=torch.zeros(4))
    run = load(vkq.export(program).buffer)
    first, second = run(X), run(X)
    with vkq.fresh_state():
        assert_same(run(X), first[0])
        with vkq.fresh_state():  # as another model's code might open
            pass
        assert_same(run(X), second[0])
    assert_close(run(X), 8 + 3 * X)
    with vkq.fresh_state():  # it concerns only this thread
        thread = threading.Thread(target=run, args=[X])
        thread.start()
        thread.join()
    assert_close(run(X), 32 + 5 * X)


def test_a_released_file_can_be_reset(request):
    path = request.config.rootpath / "tests/golden/v1_state.pte"
    run, (args, expected) = load(path.read_bytes()), torch.load(path.with_suffix(".pt"))[0]
    run(*args)
    with vkq.fresh_state():
        assert_close(run(*args), expected)
