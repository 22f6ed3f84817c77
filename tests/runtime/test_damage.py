"""Damaged files give an error that names the cause."""

import struct

import pytest
import torch

import vkq
from support.programs import delegates, load, lower
from support.reference import assert_same, codes, qd, scales
from vkq._standalone import load_blob, unload
from vkq.backend.container import FORMAT_VERSION, decode, encode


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
        (lambda plan: plan["expressions"][0], "operation", "Add"),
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
