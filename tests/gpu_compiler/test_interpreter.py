"""The interpreter and the model of DRAM, on small shaders whose answers are worked out by hand."""

import struct
import subprocess

import pytest

from tools.counts.gpus import GPUS
from tools.counts.interpreter.trace import trace
from tools.counts.launches import Binding, Descriptor, Launch
from tools.counts.traffic import Cache
from tools.counts.work import work_of
from tools.workspace import TOOLCHAIN

MB = 1 << 20
HEAD = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer a { vec4 source[]; };
layout(binding = 1) writeonly buffer b { vec4 target[]; };
layout(binding = 2) uniform c { uint rounds; uint stride; };
void main() {
  uint lane = gl_LocalInvocationID.x, group = gl_WorkGroupID.x;
  vec4 sum = vec4(0.0);
"""
TAIL = "target[gl_GlobalInvocationID.x] = sum; }"


def launch(body, rounds, stride=1, groups=4):
    command = [TOOLCHAIN / "bin/glslc", "-fshader-stage=compute", "-", "-o", "-"]
    code = subprocess.check_output(command, input=(HEAD + body + TAIL).encode())
    bindings = {
        0: Binding(Descriptor.STORAGE_BUFFER, "source", 64 * MB),
        1: Binding(Descriptor.STORAGE_BUFFER, "target", 64 * MB),
        2: Binding(Descriptor.UNIFORM_BUFFER, "sizes", 8, struct.pack("<2I", rounds, stride)),
    }
    return Launch("test", code, bindings, b"", (groups, 1, 1), threads=64)


STRIDED = "for (uint i = 0u; i < rounds; ++i) sum += source[lane * stride + i];"


@pytest.mark.parametrize(("stride", "requested", "distinct"), [(0, 8, 2), (8, 8 * 16, 2 * 16)])
def test_lines_of_a_wave(stride, requested, distinct):
    """A line holds four elements, and each of 16 lanes reads eight."""
    found = trace(launch(STRIDED, rounds=8, stride=stride), wave_size=16)
    reading, writing = found.uses
    assert (reading.requested_lines, reading.distinct_lines) == (requested, distinct)
    assert (writing.writes, writing.requested_lines) == (True, 4)
    (loop,) = found.loops.inner
    assert (loop.trips, loop.is_constant) == (8, False)


def test_a_wave_runs_as_long_as_its_slowest_lane():
    body = "for (uint i = 0u; i < lane % rounds; ++i) sum += source[i];"
    (loop,) = trace(launch(body, rounds=32), wave_size=16).loops.inner
    assert loop.trips == (15 + 31) / 2


def test_compiled_loops_are_weighed_past_one_that_the_compiler_unrolls():
    body = f"for (uint j = 0u; j < 2u; ++j) {{ sum *= sum; {STRIDED} }}"
    (work,) = work_of(GPUS["a750"], [launch(body, rounds=50)])
    assert work.in_loops.loads == pytest.approx(100, rel=0.05)


@pytest.mark.parametrize(("block", "passes"), [("group % 16u", 8), ("group / 8u", 1)])
def test_traffic_depends_on_the_order_of_workgroups(block, passes):
    """Eight workgroups read each of 16 blocks of 256 KiB, through a cache of 1 MiB."""
    body = (
        f"for (uint i = 0u; i < rounds; ++i) sum += source[(({block}) * rounds + i) * 64u + lane];"
    )
    (work,) = work_of(GPUS["a750"], [launch(body, rounds=256, groups=128)])
    written = 128 * 64 * 16
    assert Cache(MB).traffic_of(work, resident_groups=1) == passes * 4 * MB + written
