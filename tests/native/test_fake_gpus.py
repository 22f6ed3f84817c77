"""What the runtime asks of drivers whose memory and faults are like real GPUs'. Nothing runs."""

from collections import defaultdict
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn.functional import embedding

import vkq
from devtools.workspace import TOOLS, run
from support.programs import Function, run_command
from vkq import recipes

HOST_VISIBLE, DEVICE_LOCAL = 2, 1
SHADER, DOT_PRODUCT, KEEPS_NAN, ROUNDS_TO_EVEN = 1, 6019, 4466, 4467
WIDTH, LAYERS = 512, 24
WEIGHT_BYTES = LAYERS * WIDTH * WIDTH * 4


class Outcome:
    def __init__(self, done, log):
        self.status, self.text, self.errors = done.returncode, done.stdout, done.stderr
        self.order, self.events = [], defaultdict(list)
        for event, number in map(str.split, log.read_text().splitlines()):
            self.order.append(event)
            self.events[event].append(int(number))

    def total(self, event):
        return sum(self.events[event])


@pytest.fixture(scope="module")
def on(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("fake"), Path(__file__).with_name("fake_driver.cpp")
    flags = ["-std=c++17", "-shared", "-fPIC", "-idirafter", TOOLS / "include"]
    run("g++", *flags, source, "-o", folder / "libvulkan.so.1")

    def launch(gpu, *arguments, status=0, **variables):
        log = folder / "log"
        log.write_text("")
        variables = {"FAKE_HEAP_BYTES": str(1 << 30)} | variables
        variables |= {"FAKE_GPU": gpu, "FAKE_LOG": str(log), "LD_LIBRARY_PATH": str(folder)}
        outcome = Outcome(run_command("vkq-run", *arguments, "--fill-inputs", **variables), log)
        assert outcome.status == status, outcome.errors
        return outcome

    return launch


def saved(tmp_path_factory, model, *args):
    path = tmp_path_factory.mktemp("program") / "model.pte"
    path.write_bytes(vkq.export(model, args).buffer)
    return path


class Layers(nn.Module):
    """Many weights and a large state, with a small input and output."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(*(nn.Linear(WIDTH, WIDTH) for _ in range(LAYERS)))
        self.register_buffer("cache", torch.zeros(4096, WIDTH))

    def forward(self, x):
        return self.cache.add_(self.layers(x))[:1] * 2


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    return saved(tmp_path_factory, Layers(), torch.zeros(1, WIDTH))


@pytest.fixture(scope="module")
def quantized(tmp_path_factory):
    model = nn.Sequential(nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 64), nn.Linear(64, 32))
    return saved(tmp_path_factory, recipes.quantize(model, "8da4w"), torch.zeros(32, 64))


@pytest.mark.parametrize("gpu", ["adreno", "mali"])
def test_a_call_flushes_only_its_arguments_and_parameters(on, layers, gpu):
    once, twice = on(gpu, layers), on(gpu, layers, "--repeat=1")
    flushed, invalidated = (twice.total(e) - once.total(e) for e in ("flush", "invalidate"))
    parameters = 1024 * (LAYERS + 4)
    assert 4 * WIDTH < flushed <= 4 * WIDTH + parameters
    status_words = 256 * 4
    assert 4 * WIDTH <= invalidated <= 4 * WIDTH + status_words
    assert twice.total("submit") - once.total("submit") == 1
    assert once.total("flush") < 1.05 * WEIGHT_BYTES


@pytest.mark.parametrize("gpu", ["adreno", "discrete", "apple"])
def test_kernels_read_no_host_visible_memory_where_there_is_another_kind(on, layers, gpu):
    outcome = on(gpu, layers)
    assert set(outcome.events["bind"]) == {DEVICE_LOCAL}
    assert outcome.total("copy") > WEIGHT_BYTES
    assert outcome.total("submit") <= 4  # two for the weights, one for the state, and the call


@pytest.mark.parametrize("gpu", ["mali", "v3d"])
def test_memory_that_is_all_visible_is_written_directly(on, layers, gpu):
    outcome = on(gpu, layers)
    assert all(flags & HOST_VISIBLE for flags in outcome.events["bind"])
    assert not outcome.events["copy"]


def test_a_full_heap_falls_back_to_the_next(on, layers):
    outcome = on("discrete", layers, FAKE_HEAP_BYTES=str(WEIGHT_BYTES // 2))
    assert max(outcome.events["allocate_on_host"]) >= WEIGHT_BYTES
    assert DEVICE_LOCAL in outcome.events["bind"]
    outcome = on("mali", layers, status=2, FAKE_HEAP_BYTES=str(WEIGHT_BYTES // 2))
    assert "the device is out of memory" in outcome.errors


def test_dispatches_that_only_report_faults_do_not_wait_for_each_other(on, tmp_path_factory):
    def lookups(table, first, second):
        # Returned inputs keep their memory, so nothing else orders the two.
        return embedding(first, table), embedding(second, table), first.clone(), second.clone()

    indices = [torch.zeros(size, dtype=torch.int64) for size in (5, 7)]
    path = saved(tmp_path_factory, Function(lookups), torch.zeros(9, 4), *indices)
    order = [each for each in on("mali", path).order if each in ("dispatch", "barrier")]
    assert order[:2] == ["dispatch", "dispatch"]


def test_no_dispatch_exceeds_the_budget(on, tmp_path_factory):
    def model(x, heads):
        return x @ x, nn.functional.scaled_dot_product_attention(heads, heads, heads)

    path = saved(
        tmp_path_factory, Function(model), torch.zeros(2048, 2048), torch.zeros(1, 8, 2048, 64)
    )
    whole, usual = on("adreno", path, VKQ_BUDGET=str(2**32 - 1)), on("adreno", path)
    small = on("adreno", path, "--option=budget=1000000")
    assert whole.total("submit") == 2  # the constants, and the call
    assert whole.total("dispatch") == usual.total("dispatch") == small.total("dispatch")
    # Each of the two costs 2^27, which is twice the usual budget.
    assert len(usual.events["dispatch"]) == len(whole.events["dispatch"]) + 2
    assert small.total("submit") > 2**28 / 1e6


def test_a_rejected_pipeline_gives_way_to_the_next_choice(on, quantized):
    assert "matmul_dot" in on("adreno", quantized, "--choices").text
    outcome = on("adreno", quantized, "--choices", FAKE_REJECT=str(DOT_PRODUCT))
    assert outcome.text.count(": matmul (") == 3
    (line,) = (each for each in outcome.errors.splitlines() if "vkq:" in each)
    assert "cannot compile the kernel matmul_dot, so the next choice runs" in line
    assert (
        "the last choice for" in on("adreno", quantized, status=2, FAKE_REJECT=str(SHADER)).errors
    )


def test_a_phones_own_driver_compiles_on_one_thread(on, quantized):
    def threads(gpu, *arguments):
        return len(set(on(gpu, quantized, *arguments).events["pipeline"]))

    assert threads("adreno") == threads("turnip", "--option=compile_threads=1") == 1
    assert threads("adreno", "--option=compile_threads=3") > 1


def test_only_the_pipelines_that_run_are_compiled(on, quantized):
    outcome = on("discrete", quantized)
    assert len(outcome.events["pipeline"]) <= len(outcome.events["dispatch"])


@pytest.mark.parametrize(("gpu", "offers"), [("adreno", True), ("v3d", False)])
def test_kernels_ask_for_ieee_behaviour_where_it_is_offered(on, quantized, gpu, offers):
    outcome = on(gpu, quantized)
    for capability in (KEEPS_NAN, ROUNDS_TO_EVEN):
        count = outcome.events["capability"].count(capability)
        assert count == offers * len(outcome.events["pipeline"])


@pytest.mark.parametrize(
    ("gpu", "tuning", "quirks"),
    [
        ("adreno", "adreno", "serial_compiler, broken_matrices"),
        ("turnip", "adreno", "broken_matrices"),
        ("mali", "mali", "serial_compiler, no_timestamps"),
        ("v3d", "mobile", "none"),
        ("discrete", "desktop", "none"),
        ("jetson", "integrated", "none"),
        ("intel", "integrated", "none"),
        ("apple", "integrated", "none"),  # it is listed only for an instance that asks for it
    ],
)
def test_each_gpu_is_recognized(on, gpu, tuning, quirks):
    lines = on(gpu, "--describe-devices").text.splitlines()
    assert {f"tuning: {tuning}", f"quirks: {quirks}"} <= set(lines)
