"""Cross-builds the standalone runtime. The Windows one runs under wine, on the local driver."""

import shutil
import sys

import pytest

from support.golden import PROGRAMS, assert_first_answer
from support.programs import run_command
from tools.builds import TOOLCHAIN_FILES, standalone
from tools.workspace import HOME, ROOT, run

ZIG = "ziglang==0.14.1"


@pytest.fixture(scope="module")
def under_wine():
    tools = ["x86_64-w64-mingw32-g++-posix", "wine", "xvfb-run"]
    assert all(map(shutil.which, tools)), "install g++-mingw-w64-x86-64-posix wine xvfb xauth"
    prefix = standalone("windows", CMAKE_TOOLCHAIN_FILE=TOOLCHAIN_FILES / "x86_64-windows.cmake")
    assert (prefix / "lib/libvkq.dll").exists()
    return ["xvfb-run", "--auto-servernum", "wine", prefix / "bin/vkq-run.exe"]


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_a_golden_program_on_windows(under_wine, path, tmp_path):
    variables = {"WINEPREFIX": str(HOME / "wine"), "WINEDEBUG": "-all", "VK_INSTANCE_LAYERS": ""}
    assert_first_answer(under_wine, path, tmp_path, **variables)


def test_it_compiles_and_links_for_macos(tmp_path):
    """Zig has Clang, libc++ and the headers of macOS, but CMake wants Apple's tools too."""
    zig, headers = HOME / "zig", standalone("host").parent / "runtime" / "headers"
    if not zig.exists():
        run(sys.executable, "-m", "pip", "install", "--quiet", "--target", zig, ZIG)
    runtime = ROOT / "runtime"
    sources = [each for each in runtime.glob("src/*/*.cpp") if each.parent.name != "executorch"]
    (tmp_path / "library.cpp").write_text("".join(f'#include "{each}"\n' for each in sources))
    flags = ["-target", "aarch64-macos.12.0", "-std=c++17", "-O0", "-Wall", "-Werror"]
    flags += [f"-I{runtime / each}" for each in ("include", "src", "runner")]
    flags += [f"-isystem{each}" for each in (headers, runtime / "generated")]
    units = [tmp_path / "library.cpp", *runtime.glob("runner/*.cpp")]
    compiler = zig / "ziglang" / "zig"
    done = run_command(compiler, "c++", *flags, *units, "-o", tmp_path / "vkq-run")
    assert done.returncode == 0, done.stderr[-4000:]
    assert (tmp_path / "vkq-run").read_bytes()[:4] == bytes.fromhex("cffaedfe")  # Mach-O
