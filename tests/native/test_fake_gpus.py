"""What the runtime asks of drivers whose memory and faults are like real GPUs'."""

import sys
from collections import defaultdict
from itertools import groupby
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn.functional import embedding

import vkq
from support.programs import Function, run_command
from tools.workspace import TOOLCHAIN, run
from vkq import recipes

HOST_VISIBLE, DEVICE_LOCAL = 2, 1
# SPIR-V's capabilities, and its execution modes.
SHADER, FLOAT16, DOT_PRODUCT, COOPERATIVE_MATRIX = 1, 9, 6019, 6022
SHUFFLE, KEEPS_NAN, ROUNDS_TO_EVEN = 65, 4466, 4467
KEEPS_NAN_MODE, ROUNDS_TO_EVEN_MODE = 4461, 4462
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
    flags = ["-std=c++17", "-shared", "-fPIC", "-isystem", TOOLCHAIN / "include"]
    run("g++", *flags, source, "-o", folder / "libvulkan.so.1")

    def launch(gpu, *arguments, status=0, prefix=(), **variables):
        log = folder / "log"
        log.write_text("")
        variables = {"FAKE_HEAP_BYTES": str(1 << 30)} | variables
        variables |= {"FAKE_GPU": gpu, "FAKE_LOG": str(log), "LD_LIBRARY_PATH": str(folder)}
        done = run_command(*prefix, "vkq-run", *arguments, "--fill-inputs", **variables)
        outcome = Outcome(done, log)
        assert outcome.status == status, outcome.errors
        return outcome

    return launch


def saved(tmp_path_factory, model, *args, **settings):
    path = tmp_path_factory.mktemp("program") / "model.pte"
    path.write_bytes(vkq.export(model, args, **settings).buffer)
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
def heavy(tmp_path_factory):
    layers = nn.Sequential(*(nn.Linear(2048, 2048, bias=False) for _ in range(8)))
    return saved(tmp_path_factory, layers, torch.zeros(1, 2048))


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
    status_words, marker = 256 * 4, 64
    assert 4 * WIDTH <= invalidated <= 4 * WIDTH + status_words + marker
    assert twice.total("submit") - once.total("submit") == 1
    assert once.total("flush") < 1.05 * WEIGHT_BYTES


@pytest.mark.parametrize("gpu", ["adreno", "discrete", "apple"])
def test_kernels_read_no_host_visible_memory_where_there_is_another_kind(on, layers, gpu):
    outcome = on(gpu, layers)
    assert set(outcome.events["bind"]) == {DEVICE_LOCAL}
    assert outcome.total("copy") > WEIGHT_BYTES
    assert outcome.total("submit") <= 32 + 3  # the weights in pieces, the state, and the call


# The fake never touches memory that the host cannot see, so for Adreno only the staging counts.
@pytest.mark.parametrize(("gpu", "least", "most"), [("adreno", 0, 0.1), ("mali", 1, 1.1)])
def test_a_loads_peak_is_little_more_than_its_weights(on, heavy, gpu, least, most):
    # A process starts with its parent's peak, so a small one stands in between.
    code = (
        "import resource as r, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss * 1024)"
    )
    peak = int(on(gpu, heavy, prefix=[sys.executable, "-S", "-c", code]).text.split()[-1])
    assert least <= peak / (8 * 2048 * 2048 * 4) <= most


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
    # The two cost 2^28 and 2^27, which are 8 and 4 times a phone's budget.
    assert len(usual.events["dispatch"]) == len(whole.events["dispatch"]) + 7 + 3
    assert small.total("submit") > 2**28 / 1e6
    assert 3 <= on("intel", path).total("submit") < usual.total("submit") / 2
    # The device has all of a call's submissions before the host waits for any.
    order = [each for each in usual.order if each in ("submit", "wait")]
    assert [each for each, _ in groupby(order)] == ["submit", "wait"] * 2
    # A call that can be cancelled keeps three queued, and then adds one as each ends.
    cancellable = on("adreno", path, "--option=cancellable=1")
    order = [each for each in cancellable.order if each in ("submit", "wait")]
    assert order[2:9] == ["submit"] * 3 + ["wait", "submit"] * 2


def test_reading_weights_counts_against_the_budget(on, layers):
    arguments = "mali", layers, f"--option=budget={WEIGHT_BYTES // 4 // 8}"
    assert on(*arguments, "--repeat=1").total("submit") - on(*arguments).total("submit") > 8


@pytest.mark.parametrize("how", ["error", "null"])
def test_a_rejected_pipeline_gives_way_to_the_next_choice(on, quantized, how, monkeypatch):
    monkeypatch.setenv("FAKE_REJECT_WITH", how)
    assert "matmul_dot" in on("adreno", quantized, "--choices").text
    outcome = on("adreno", quantized, "--choices", FAKE_REJECT=str(DOT_PRODUCT))
    assert outcome.text.count(": matmul (") == 3
    (line,) = (each for each in outcome.errors.splitlines() if "vkq:" in each)
    assert "cannot compile the kernel matmul_dot, so the next choice runs" in line
    assert (
        "the last choice for" in on("adreno", quantized, status=2, FAKE_REJECT=str(SHADER)).errors
    )


@pytest.mark.parametrize("gpu", ["adreno", "mali"])
def test_each_killed_submission_is_an_error(on, layers, gpu):
    arguments = gpu, layers, "--repeat=1", "--option=budget=2000000"
    count = on(*arguments).total("submit")
    assert count >= 5  # the load's, and several for each of two calls
    for killed in range(1, count + 1):
        outcome = on(*arguments, status=2, FAKE_KILL=str(killed))
        assert "ended a submission before its work was done" in outcome.errors


def test_a_marker_costs_one_barrier_and_no_submission(on, tmp_path_factory):
    path = saved(tmp_path_factory, nn.ReLU(), torch.zeros(16))
    order = on("mali", path, "--repeat=2").order
    commands = [each for each in order if each in ("dispatch", "barrier", "submit")]
    assert commands == ["dispatch", "barrier", "barrier", *["submit"] * 3]


@pytest.mark.parametrize("when", ["creation", "use"])
def test_a_stored_cache_that_the_driver_rejects_is_replaced(on, quantized, tmp_path, when):
    arguments = "adreno", quantized, "--choices", f"--option=pipeline_cache={tmp_path}"
    on(*arguments)
    (file,) = tmp_path.iterdir()
    rejected = file.stat().st_ino
    outcome = on(*arguments, FAKE_CACHE_FAILS=when)
    assert outcome.events["stored_cache"][0] > 0
    assert outcome.text.count(": matmul_dot (") == 3
    assert file.stat().st_ino != rejected


def test_the_tuner_holds_few_allocations(on, layers, tmp_path):
    tuning = "--tune", f"--option=pipeline_cache={tmp_path}"
    outcome = on("adreno", layers, *tuning, FAKE_ALLOCATIONS="20")
    assert len(outcome.events["allocate_on_device"]) > 2 * LAYERS


def test_a_load_past_the_limit_on_allocations_is_refused(on, layers):
    outcome = on("adreno", layers, status=2, FAKE_ALLOCATIONS="3")
    assert "allows only 3 memory allocations" in outcome.errors


@pytest.fixture(scope="module")
def halves(tmp_path_factory):
    model = recipes.quantize(nn.Sequential(nn.Linear(256, 256)), "4w")
    return saved(tmp_path_factory, model, torch.zeros(128, 256), precision="fp16")


def test_fp16_arithmetic_runs_only_where_an_overflow_gives_infinity(on, halves):
    outcome = on("mali", halves, "--choices")
    assert "matmul_half" in outcome.text
    assert sorted(outcome.events["fp16_mode"]) == [KEEPS_NAN_MODE, ROUNDS_TO_EVEN_MODE]
    for control in ("rounding", "infinity"):
        outcome = on("mali", halves, FAKE_FP16_LACKS=control)
        assert FLOAT16 not in outcome.events["capability"]
        assert not outcome.events["fp16_mode"]


@pytest.mark.parametrize(("gpu", "has_units"), [("rdna2", 0), ("rdna2-amdvlk", 0), ("rdna3", 1)])
def test_matrices_run_only_on_the_radeons_that_have_the_units(on, halves, gpu, has_units, tmp_path):
    tuning = "--tune", f"--option=pipeline_cache={tmp_path}"
    for arguments in [(), tuning]:
        capabilities = on(gpu, halves, *arguments).events["capability"]
        assert (COOPERATIVE_MATRIX in capabilities) == has_units


def test_a_phones_own_driver_compiles_on_one_thread(on, quantized):
    def threads(gpu, *arguments):
        return len(set(on(gpu, quantized, *arguments).events["pipeline"]))

    assert threads("adreno") == threads("turnip", "--option=compile_threads=1") == 1
    assert threads("adreno", "--option=compile_threads=3") > 1


def test_only_the_pipelines_that_run_are_compiled(on, quantized):
    outcome = on("discrete", quantized)
    assert len(outcome.events["pipeline"]) <= len(outcome.events["dispatch"])


@pytest.mark.parametrize(("gpu", "offers"), [("turnip", True), ("v3d", False)])
def test_kernels_ask_for_ieee_behaviour_where_it_is_offered(on, quantized, gpu, offers):
    outcome = on(gpu, quantized)
    for capability in (KEEPS_NAN, ROUNDS_TO_EVEN):
        count = outcome.events["capability"].count(capability)
        assert count == offers * len(outcome.events["pipeline"])


@pytest.fixture(scope="module")
def one_row(tmp_path_factory):
    model = recipes.quantize(nn.Sequential(nn.Linear(1024, 64)), "8da4w")
    return saved(tmp_path_factory, model, torch.zeros(1, 1024))


def test_qualcomms_driver_gets_no_construct_that_it_is_known_to_get_wrong(on, one_row, halves):
    doubtful = {SHUFFLE, KEEPS_NAN, ROUNDS_TO_EVEN}
    assert doubtful <= set(on("turnip", one_row).events["capability"])
    assert not doubtful & set(on("adreno", one_row).events["capability"])
    with_halves = on("adreno", halves).events["capability"]
    assert with_halves.count(KEEPS_NAN) == with_halves.count(FLOAT16) == 1


@pytest.mark.parametrize("gpu", ["turnip", "rdna3"])
def test_the_baseline_asks_nothing_of_a_driver(on, one_row, halves, gpu):
    for program in (one_row, halves):
        assert set(on(gpu, program, "--option=tuning=baseline").events["capability"]) == {SHADER}


def test_only_the_tuner_tries_texel_buffers_and_only_within_the_limit(
    on, one_row, tmp_path, tmp_path_factory
):
    tuning = "--tune", f"--option=pipeline_cache={tmp_path}"
    assert not on("adreno", one_row).events["texels"]
    tuned = on("adreno", one_row, *tuning)
    assert max(tuned.events["texels"]) == 1024 * 64 // 2 // 16
    assert SHUFFLE in tuned.events["capability"]
    for rows, fits in [(512, True), (544, False)]:  # the limit is 65,536 texels of 16 bytes
        large = saved(tmp_path_factory, nn.Linear(512, rows), torch.zeros(1, 512))
        assert bool(on("adreno", large, *tuning).events["texels"]) == fits


@pytest.mark.parametrize(
    ("gpu", "tuning", "quirks"),
    [
        (
            "adreno",
            "adreno",
            "serial_compiler, broken_matrices, doubtful_shuffles, doubtful_float_controls",
        ),
        ("turnip", "adreno", "broken_matrices"),
        ("mali", "mali", "serial_compiler, no_timestamps"),
        ("v3d", "mobile", "none"),
        ("discrete", "desktop", "none"),
        ("jetson", "integrated", "none"),
        ("rdna2", "desktop", "no_matrix_units"),
        ("intel", "integrated", "none"),
        ("apple", "integrated", "none"),  # it is listed only for an instance that asks for it
    ],
)
def test_each_gpu_is_recognized(on, gpu, tuning, quirks):
    lines = on(gpu, "--describe-devices").text.splitlines()
    assert {f"tuning: {tuning}", f"quirks: {quirks}"} <= set(lines)
