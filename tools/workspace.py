"""The private environment under .dev/: Python packages, toolchain and the built vkq."""

import fcntl
import hashlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / ".dev"
VENV = HOME / "venv"
TOOLCHAIN = HOME / "tools"
BUILD = HOME / "build"
PYTHON = VENV / "bin" / "python"

_TORCH = "torch==2.13.0"
_BUILD_PACKAGES = ["executorch==1.5.1", "scikit-build-core", "cmake>=3.28", "ninja", "py-rattler"]
_CONDA_PACKAGES = [
    "flatbuffers",
    "libvulkan-headers",
    "libvulkan-loader",
    "mesa-lavapipe>=26",
    "shaderc",
    "spirv-headers",
    "spirv-tools",
    "vulkan-validation-layers",
]


def run(*command: str | Path, env: Mapping[str, str] | None = None, cwd: Path = ROOT) -> None:
    subprocess.run(command, check=True, cwd=cwd, env=env or environment())


def environment() -> dict[str, str]:
    path = os.pathsep.join([str(VENV / "bin"), os.environ.get("PATH", os.defpath)])
    # Python compiles only the modules that are used, and so it must be allowed to keep them.
    return {**os.environ, "PATH": path, "VIRTUAL_ENV": str(VENV), "PYTHONDONTWRITEBYTECODE": ""}


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Waits for any other process that is making this file or folder, as tests run in parallel."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(f"{path.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def compiled(compiler: str, source: Path, result: Path, *flags: str) -> Path:
    """Compiles one C++ file, unless the result is newer."""
    with sole_writer(result):
        if not result.exists() or result.stat().st_mtime < source.stat().st_mtime:
            run(compiler, "-std=c++17", *flags, source, "-o", result, "-ldl")
    return result


def prepare() -> None:
    _once("python", [_TORCH, *_BUILD_PACKAGES], "installing Python packages", _install_python)
    _once("tools", _CONDA_PACKAGES, "installing the Vulkan toolchain", _install_tools)
    _once("vkq", _build_inputs(), "building vkq", _build)


def _once(name: str, inputs: Iterable[str], doing: str, action: Callable[[], None]) -> None:
    stamp = HOME / f"{name}.stamp"
    digest = hashlib.sha256("\n".join([str(ROOT), *inputs]).encode()).hexdigest()
    if not stamp.exists() or stamp.read_text() != digest:
        print(f"dev: {doing}", file=sys.stderr, flush=True)
        action()
        stamp.write_text(digest)


def _install_python() -> None:
    if not (VENV / "bin" / "pip").exists():
        run(sys.executable, "-m", "venv", VENV)
    _pip_install(_TORCH, *_BUILD_PACKAGES)


def _pip_install(*arguments: str) -> None:
    run(PYTHON, "-m", "pip", "install", "--quiet", "--no-compile", *arguments)


def _install_tools() -> None:
    run(PYTHON, "-m", "tools.conda", TOOLCHAIN, *_CONDA_PACKAGES)


def _build_inputs() -> list[str]:
    compiled = [ROOT / "CMakeLists.txt", ROOT / "pyproject.toml", *ROOT.glob("backend/*/*.fbs")]
    compiled += [*(ROOT / "runtime").rglob("*"), *(ROOT / "shaders").rglob("*")]
    versions = [f"{path} {path.stat().st_mtime_ns}" for path in compiled if path.is_file()]
    # An editable install lists each module's file, so it is made again when one moves.
    packages = (ROOT / name for name in ("vkq", "backend", "partitioner"))
    modules = [str(path) for package in packages for path in package.rglob("*.py")]
    return sorted(versions + modules)


def _build() -> None:
    settings = [
        f"build-dir={BUILD}",
        f"cmake.define.CMAKE_PREFIX_PATH={TOOLCHAIN}",
        "cmake.define.CMAKE_EXPORT_COMPILE_COMMANDS=ON",
    ]
    options = [f"--config-settings={setting}" for setting in settings]
    _pip_install("--no-build-isolation", *options, "-e", ".[dev]")
