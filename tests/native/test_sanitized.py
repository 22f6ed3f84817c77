"""The runtime under sanitizers: injected Vulkan faults, threads, and a fuzzed plan."""

import os
import re
import shutil
import zlib
from collections import Counter
from pathlib import Path

import pytest
import torch
from torch.export import Dim

from support.counting import counting_methods
from support.programs import lower, plans, run_command
from support.reference import codes, qd
from tools.workspace import HOME, ROOT, TOOLCHAIN, run
from vkq.backend.codegen.reflection import load_kernel
from vkq.backend.serialization.container import HEADER, encode

INT8 = (-128, 127, torch.int8)
# A longer run: VKQ_FUZZ_RUNS=10000000 ./dev test tests/native -k fuzz
FUZZ_RUNS = int(os.environ.get("VKQ_FUZZ_RUNS", 6000))
WITH_A_DRIVERS_LEAKS = {
    "LSAN_OPTIONS": f"suppressions={Path(__file__).with_name('leaks.supp')}",
    # Clang before 17 guesses where a driver's thread-local block lies, and its leak check may then
    # crash: https://github.com/google/sanitizers/issues/1322
    "ASAN_OPTIONS": "malloc_context_size=4:intercept_tls_get_addr=0",
    # A suppression goes by a library's name, which an unloaded driver no longer has.
    "VK_LOADER_DISABLE_DYNAMIC_LIBRARY_UNLOADING": "1",
}


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    build = HOME / "sanitized"
    settings = ["-DCMAKE_CXX_COMPILER=clang++", "-DCMAKE_BUILD_TYPE=Debug", "-DVKQ_BUILD_TESTS=ON"]
    run("cmake", "-S", ROOT, "-B", build, "-GNinja", f"-DCMAKE_PREFIX_PATH={TOOLCHAIN}", *settings)
    run("cmake", "--build", build, "--target", "native-tests")

    def launch(name, *arguments, **variables):
        # Older sanitizers cannot place their shadow memory under full address randomization.
        command = ["setarch", "-R", build / "runtime" / "tests" / name, *arguments]
        # What the tuner has found in an earlier run would change which pipelines are made.
        own_findings = {"XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache"))}
        done = run_command(*command, **own_findings | variables)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-6000:]
        return done.stdout

    return launch


def test_every_vulkan_call_fails_in_turn(sanitized, program, tmp_path):
    output = sanitized("faults", program, tmp_path, **WITH_A_DRIVERS_LEAKS)
    survived = Counter(re.findall(r"survived (\w+) (-?\d+)", output))
    hooked = Path(__file__).with_name("faulty_loader.cpp").read_text()
    functions = {*re.findall(r"HOOK\((vk\w+), [01]\)", hooked)}
    functions |= {f"vkCreate{kind}" for kind in re.findall(r"OBJECT\(([A-Z]\w+)\)", hooked)}
    # Only memory that is not coherent needs these, and software drivers have none.
    functions -= {"vkFlushMappedMemoryRanges", "vkInvalidateMappedMemoryRanges"}
    assert functions <= {name for name, result in survived if result in ("-1", "-2")}
    assert survived["vkQueueSubmit", "-4"] >= 4
    assert survived["vkWaitForFences", "2"] >= 8
    with_null_handles = {name for name, result in survived if result == "0"}
    assert {
        name for name in functions if re.match("vk(Create|Alloc|Map)", name)
    } <= with_null_handles
    assert survived["vkQueueSubmit", "0"] >= 8
    causes = [
        "out of memory",
        "device was lost",
        "did not finish within",
        "before its work was done",
    ]
    for cause in [*causes, "half written"]:
        assert cause in output


def test_eight_threads_and_an_exit_with_methods_alive(sanitized, program, tmp_path):
    races = f"suppressions={Path(__file__).with_name('races.supp')}"
    assert "done" in sanitized("threads", program, tmp_path, TSAN_OPTIONS=races)


def test_the_c_api(sanitized, program):
    assert "done" in sanitized("instances", program, **WITH_A_DRIVERS_LEAKS)


def test_a_fuzzed_program(sanitized, tmp_path, tmp_path_factory):
    def model(x, number, table, total):
        total.add_(x)
        return x + table, x, table, number

    edge = lower(model, [torch.zeros(2, 3), 4], table=torch.ones(2, 3), total=torch.ones(2, 3))
    (tmp_path / "own").write_bytes(edge.to_executorch().buffer)
    for name in ("v1_conversions.pte", "v3_checked_state.pte", "v2_shared_state.ptd"):
        shutil.copy(ROOT / "tests" / "golden" / name, tmp_path)
    flags = ["-entropic=0", "-mutate_depth=2", "-timeout=10", f"-artifact_prefix={HOME}/"]
    device = {"FAKE_GPU": "mali", "VKQ_TUNING": "baseline"}
    # One search may drift to files that are refused at once, so several start from the valid ones.
    searches, completed = 15, 0
    for seed in range(1, searches + 1):
        runs = FUZZ_RUNS // 2 // searches
        search = f"-seed={seed}", f"-runs={runs}", tmp_path_factory.mktemp("found")
        output = sanitized("fuzz_program", *flags, *search, tmp_path, **device)
        completed += int(re.search(r"completed calls: (\d+)", output)[1])
    assert completed > FUZZ_RUNS // 100


def _seed_plans():
    def cached(x, position, cache, weight):
        start = position[0].item()
        torch._check(start >= 0)
        torch._check(start <= 4)
        y = torch.nn.functional.linear(x, qd.dequantize_per_tensor(weight, 0.5, 0, *INT8))
        cache.add_(y.sum(0))
        return y + cache.narrow(0, start, 1), position + 1

    def converted(x, index):
        return qd.quantize_per_tensor(x.float(), 0.1, 0, *INT8), x[index], x.shape[0] * 2

    rows = {0: Dim("rows", max=12)}
    args = [torch.zeros(4, 8), torch.zeros(1, dtype=torch.int64)]
    yield from plans(lower(cached, args, [rows, None], cache=torch.ones(8), weight=codes([8, 8])))
    yield from plans(counting_methods(), "count")
    yield from plans(lower(converted, [args[0].double(), args[1]], [rows, None]))


def _with_zeros_for_data(plan):
    blobs = [*plan["constants"], *(s["initial"] for s in plan["states"] if "initial" in s)]
    for kernel in plan["kernels"]:
        kernel["code"]["size"], kernel["in_varints"], kernel["base"] = 16, False, -1
        blobs.append(kernel["code"])
    for blob in blobs:
        blob.update(key=str(blob["size"]), checksum=zlib.crc32(bytes(blob["size"])))
    for step in plan["steps"]:
        del step["operators"], step["choices"][1:-1]
    del plan["contents"]
    return plan


@pytest.mark.parametrize("gpu", ["mali", "discrete"])
def test_a_fuzzed_plan(sanitized, gpu, tmp_path, tmp_path_factory):
    (tmp_path / "kernel").write_bytes(b"\xff" + load_kernel("cumulative").code)
    for index, plan in enumerate(_seed_plans()):
        body = encode(_with_zeros_for_data(plan))[HEADER.size :]
        for choices in (0x21, 0xCE, 0x19):
            (tmp_path / f"{index}-{choices}").write_bytes(bytes([choices]) + body)
    flags = ["-entropic=0", "-mutate_depth=2", "-timeout=10", f"-artifact_prefix={HOME}/"]
    keeping_no_findings = {"HOME": "", "XDG_CACHE_HOME": ""}
    # One search may drift to plans that are refused at once, so several start from the valid ones.
    searches, completed = 3, 0
    for seed in range(1, searches + 1):
        search = f"-seed={seed}", f"-runs={FUZZ_RUNS // searches}", tmp_path_factory.mktemp("found")
        output = sanitized(
            "fuzz_plan", *flags, *search, tmp_path, FAKE_GPU=gpu, **keeping_no_findings
        )
        completed += int(re.search(r"completed calls: (\d+)", output)[1])
    assert completed > FUZZ_RUNS // 50
