"""Damaged files give an error that names the cause."""

import struct

import pytest
import torch

import vkq
from support.programs import delegates, load, lower
from support.reference import assert_same, codes, qd, scales
from vkq.backend.serialization.container import FORMAT_VERSION, decode, encode
from vkq.backend.standalone import load_blob, unload


def model(scale, weight):
    return qd.dequantize_per_channel(weight, scale, None, 0, -128, 127, torch.int8)


@pytest.fixture(scope="module")
def program():
    weight = codes([16, 64])
    edge = lower(model, [scales(16)], weight=weight)
    (delegate,) = delegates(edge)
    store = delegate.named_data_store_output
    named = {key: bytes(store.buffers[entry.buffer_index]) for key, entry in store.pte_data.items()}
    return edge.to_executorch().buffer, bytes(delegate.processed_bytes), named, weight


def test_every_truncation_and_every_damaged_byte_of_a_plan(program):
    _, blob, named, _ = program
    for at in range(len(blob)):
        with pytest.raises(RuntimeError, match="truncated"):
            load_blob(blob[:at], named)
        with pytest.raises(RuntimeError, match=r"damaged|newer"):
            load_blob(blob[:at] + bytes([blob[at] ^ 1 << at % 8]) + blob[at + 1 :], named)
    unload(load_blob(blob, named))


def test_missing_and_short_named_data(program):
    _, blob, named, _ = program
    for key, data in named.items():
        with pytest.raises(RuntimeError, match=f"{key} cannot be read"):
            load_blob(blob, {k: v for k, v in named.items() if k != key})
        with pytest.raises(RuntimeError, match=f"{key} is truncated"):
            load_blob(blob, {**named, key: data[:-4]})


def test_a_flipped_bit_anywhere_in_a_kernel_or_a_weight(program):
    _, blob, named, _ = program
    stepless = encode(decode(blob) | {"steps": []})  # so that no load compiles a pipeline
    for key, data in named.items():
        for at in [*range(0, len(data), 1 + len(data) // 1500), len(data) - 1]:
            flipped = data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]
            with pytest.raises(RuntimeError, match=f"{key} is damaged"):
                load_blob(stepless, {**named, key: flipped})


def test_a_pte_cut_anywhere(program):
    pte = program[0]
    for length in [*range(64), *range(64, len(pte), 97), len(pte) - 1]:
        with pytest.raises(RuntimeError):
            load(pte[:length])


def test_damage_inside_a_pte(program):
    pte, blob, named, weight = program
    intact = load(pte)  # its copy on the device must not hide the damage
    for part in [blob, *named.values()]:
        if pte.count(part) == 1:
            damaged = bytearray(pte)
            damaged[pte.index(part) + len(part) // 2] ^= 0x10
            with pytest.raises(RuntimeError):
                load(bytes(damaged))
            assert "invalid checksum" in vkq.last_error()
    scale = scales(16)
    assert_same(intact(scale), model(scale, weight))


def test_a_newer_format_version(program):
    pte, blob, *_ = program
    with pytest.raises(RuntimeError):
        load(pte.replace(blob[:8], b"VKQP" + struct.pack("<I", FORMAT_VERSION + 1)))
    assert f"format version {FORMAT_VERSION + 1}, newer than" in vkq.last_error()


def _dispatch(plan):
    return plan["steps"][0]["choices"][0]["dispatches"][0]


@pytest.mark.parametrize(
    ("table", "field", "value"),
    [
        (_dispatch, "kernel", 9),
        (_dispatch, "groups", [0]),
        (_dispatch, "push", []),
        (_dispatch, "cost", 10**6),
        (lambda plan: _dispatch(plan)["bindings"][0], "index", 9),
        (lambda plan: _dispatch(plan)["bindings"][1], "memory", "Constant"),
        (lambda plan: plan["expressions"][0], "opcode", "Add"),
        (lambda plan: plan["inputs"][0]["tensor"], "offset", 1 << 40),
        (lambda plan: plan["inputs"][0]["tensor"], "element_size", 0),
        (lambda plan: plan, "arenas", [1 << 40]),
    ],
)
def test_a_wrong_plan_with_a_right_checksum(program, table, field, value):
    _, blob, named, _ = program
    plan = decode(blob)
    table(plan)[field] = value
    with pytest.raises(RuntimeError, match="the plan is damaged: invalid"):
        load_blob(encode(plan), named)


def _deep(plan):
    first = len(plan["expressions"]) - 1
    plan["expressions"] += [{"opcode": "Add", "a": first + i, "b": 0} for i in range(4096)]


def _wordy(plan):
    dispatch = _dispatch(plan) | {"parameter_words": 4096}
    plan["steps"][0]["choices"][0]["dispatches"] = [dispatch] * 8192


@pytest.mark.parametrize(
    ("change", "subject"),
    [
        (_deep, "levels in an expression"),
        (_wordy, "listed words"),
        (lambda plan: plan.update(arenas=[256] * 1025), "arenas"),
        (lambda plan: plan.update(arenas=[1 << 30] * 257), "bytes of memory"),
        (lambda plan: plan.update(kernels=plan["kernels"][:1] * 16385), "kernels"),
        (lambda plan: plan["kernels"][0]["code"].update(size=1 << 25), "bytes in a kernel"),
        (lambda plan: plan["constants"][0].update(key="k" * 257), "bytes in a key"),
        (lambda plan: _dispatch(plan).update(specialization=[1] * 257), "specialization"),
    ],
)
def test_a_plan_past_a_limit_is_refused_before_any_device_is_opened(
    program, change, subject, monkeypatch
):
    monkeypatch.setenv("VKQ_DEVICE", "abacus")
    _, blob, named, _ = program
    plan = decode(blob)
    change(plan)
    with pytest.raises(RuntimeError, match=rf"the plan exceeds a limit: \d+ {subject}"):
        load_blob(encode(plan), named)
