"""Lints over the SPIR-V that drivers get."""

import re
import subprocess

import numpy as np
import pytest
import torch

import vkq
from tools.bundle.cases import all_cases
from tools.unstable import loader_in, unpack
from tools.workspace import HOME, TOOLCHAIN
from vkq.backend.codegen import spirv
from vkq.backend.codegen.reflection import kernel_code
from vkq.backend.native import built_file, kernel_for_driver
from vkq.backend.serialization import writer
from vkq.backend.serialization.varints import from_varints, to_varints

KERNELS = sorted(path.stem for path in built_file("kernels").glob("*.spv"))
# The others measure a device in the self-test.
IN_MODELS = [each for each in KERNELS if not each.startswith(("copy", "peak"))]


def through(tool, code, *flags):
    done = subprocess.run([tool, *flags, "-"], input=code, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def compiled(source):
    """Without names, as in a .pte."""
    command = [
        TOOLCHAIN / "bin/glslc",
        "--target-env=vulkan1.1",
        "-fshader-stage=comp",
        "-",
        "-o",
        "-",
    ]
    code = subprocess.run(command, input=source.encode(), capture_output=True, check=True).stdout
    header, instructions = spirv.parse(code)
    return spirv.assemble(header, (each for each in instructions if each.opcode not in spirv.DEBUG))


def text_of(code):
    return through(TOOLCHAIN / "bin/spirv-dis", code, "--raw-id")


@pytest.fixture(scope="module")
def dispatches():
    """For each kernel, the first and the last that the self-test's models launch."""
    found = {}
    write = writer._Writer._dispatch

    def keep(self, dispatch):
        found.setdefault(dispatch.kernel.name, [dispatch, dispatch])[1] = dispatch
        return write(self, dispatch)

    with pytest.MonkeyPatch.context() as patch, torch.no_grad():
        patch.setattr(writer._Writer, "_dispatch", keep)
        for case in all_cases():
            vkq.export(case.model, case.calls[0], case.dynamic_shapes, precision=case.precision)
    return found


def late_indices_into_uniform_vectors(text):
    constants = dict(re.findall(r"(%\d+) = OpConstant %\d+ (\d+)$", text, re.MULTILINE))
    types = {name: words.split() for name, words in re.findall(r"(%\d+) = OpType(.*)", text)}
    blocks = dict(re.findall(r"(%\d+) = OpVariable (%\d+) (?:Uniform|PushConstant)\b", text))
    for base, indices in re.findall(r"OpAccessChain %\d+ (%\d+) (.*)", text):
        if base not in blocks:
            continue
        reached = types[blocks[base]][-1]
        for index in indices.split():
            kind, *parts = types[reached]
            if kind == "Vector" and index not in constants:
                yield indices
            reached = parts[int(constants[index])] if kind == "Struct" else parts[0]


@pytest.mark.parametrize("name", KERNELS)
def test_no_uniform_vector_is_indexed_by_a_variable(name):
    assert not list(late_indices_into_uniform_vectors(text_of(kernel_code(name))))


def test_that_lint_finds_the_fault():
    code = compiled("""#version 450
        layout(binding = 0) uniform block { uvec4 vectors[2]; };
        layout(binding = 1) buffer result { uint y; };
        void main() { y = vectors[y].x + vectors[1][y]; }""")
    assert len(list(late_indices_into_uniform_vectors(text_of(code)))) == 1


@pytest.mark.parametrize("name", IN_MODELS)
def test_a_driver_gets_valid_code_with_no_variant_left(dispatches, name):
    for dispatch in dispatches[name]:
        code = kernel_for_driver(dispatch.kernel.code, dispatch.specialization)
        through(TOOLCHAIN / "bin/spirv-val", code, "--target-env", "vulkan1.1")
        text = text_of(code)
        assert "OpSpecConstant" not in text
        assert "SignedZeroInfNanPreserve 32" in text
        assert f"LocalSize {dispatch.workgroup} 1 1" in text
        assert "BuiltIn WorkgroupSize" not in text
        bindings = re.findall(r" Binding (\d+)", text)
        assert sorted(map(int, bindings)) == list(range(len(dispatch.kernel.slots)))


@pytest.mark.parametrize("name", KERNELS[:3])
def test_a_stored_kernel_is_smaller_and_whole(name):
    code = kernel_code(name) + np.array([0, 127, 128, 2**28, 2**32 - 1], "<u4").tobytes()
    assert from_varints(to_varints(code)) == code
    assert len(to_varints(code)) < 0.65 * len(code)


def test_only_the_functions_of_the_chosen_variant_remain():
    code = compiled("""#version 450
        layout(constant_id = 0) const uint VARIANT = 0;
        layout(binding = 0) buffer result { float y; };
        float first(float x) { precise float z = sin(x) * x; return z; }
        void second() { y = cos(y); }
        void main() { if (VARIANT * 2u == 2u) y = first(y); else second(); }""")
    for variant, (kept, dropped) in enumerate([("Cos", "Sin"), ("Sin", "Cos")]):
        pruned = kernel_for_driver(code, [variant])
        through(TOOLCHAIN / "bin/spirv-val", pruned, "--target-env", "vulkan1.1")
        assert (kept in text_of(pruned), dropped in text_of(pruned)) == (True, False)


@pytest.mark.parametrize(("variant", "accesses"), [(0, 2), (1, 3), (2, 5)])
def test_views_of_one_binding_become_the_narrowest_that_is_used(variant, accesses):
    code = compiled("""#version 450
        layout(constant_id = 0) const uint VARIANT = 0;
        layout(binding = 0) buffer as_words { uint words[]; };
        layout(binding = 0) buffer as_pairs { uvec2 pairs[]; };
        layout(binding = 0) buffer as_quads { uvec4 quads[]; };
        void main() {
          quads[1] = quads[2];
          if (VARIANT == 1u) pairs[0] = pairs[1];
          if (VARIANT == 2u) quads[0].y = quads[3].z;
          if (VARIANT == 3u) atomicAdd(words[0], 1u);
        }""")
    unaliased = kernel_for_driver(code, [variant])
    through(TOOLCHAIN / "bin/spirv-val", unaliased, "--target-env", "vulkan1.1")
    text = text_of(unaliased)
    assert text.count(" Binding 0") == 1
    # A dead access stays only if it goes through the view that is kept.
    assert ("Atomic" in text) == (variant == 2)
    assert text.count("OpLoad") == text.count("OpStore") == accesses


# Metal has no integer matrices, so on it that kernel's guard never holds.
@pytest.mark.parametrize("name", [each for each in IN_MODELS if each != "cooperative_matmul"])
def test_spirv_cross_turns_it_into_metal(dispatches, name):
    root = HOME / "spirv-cross"  # Debian 12's is older than integer dot products in Metal
    libraries = unpack(root, ["spirv-cross"], "amd64")
    # Its float matrices are 8x8, which is the shape of the last choice.
    tested = dispatches[name][-1:] if name.startswith("cooperative") else dispatches[name]
    tool = ["--library-path", libraries, root / "usr/bin/spirv-cross"]
    for dispatch in tested:
        code = kernel_for_driver(dispatch.kernel.code, dispatch.specialization)
        flags = ["--msl", "--msl-version", "30100", "--msl-dispatch-base"]
        assert "kernel void main0" in through(loader_in(libraries, "amd64"), code, *tool, *flags)
