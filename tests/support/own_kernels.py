"""Kernels that a test compiles from GLSL itself."""

import subprocess
from functools import cache

from tools.workspace import ROOT, TOOLCHAIN
from vkq.backend.codegen import dispatch, linker, reflection


def use_own_kernel(monkeypatch, name, source, *flags):
    """For the rest of the test, the kernel `name` is what the source compiles to."""
    command = [TOOLCHAIN / "bin/glslc", "--target-env=vulkan1.1", "-fshader-stage=comp", *flags]
    command += ["-I", ROOT / "shaders/include", "-", "-o", "-"]
    done = subprocess.run(command, input=source.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    built_code = reflection.kernel_code

    def kernel_code(wanted):
        return done.stdout if wanted == name else built_code(wanted)

    for module in (reflection, linker):
        monkeypatch.setattr(module, "kernel_code", kernel_code)
    # These remember what they have read, so the test gets its own.
    cached = {dispatch: ["load_kernel"], linker: ["load_kernel", "_library", "_link"]}
    for module, functions in cached.items():
        for function in functions:
            monkeypatch.setattr(module, function, cache(getattr(module, function).__wrapped__))
