"""The private environment under .dev/: Python packages, toolchain and the built vkq."""

import hashlib
import os
import platform
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / ".dev"
VENV = HOME / "venv"
_CONDA_PREFIX = HOME / "tools"
TOOLCHAIN = _CONDA_PREFIX / "Library" if os.name == "nt" else _CONDA_PREFIX
BUILD = HOME / "build"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = SCRIPTS / ("python.exe" if os.name == "nt" else "python")

_TORCH = "torch==2.13.0"
# Only the later wheel has a runtime library for Windows.
_EXECUTORCH = "executorch==1.6.0" if os.name == "nt" else "executorch==1.5.1"
_BUILD_PACKAGES = [_EXECUTORCH, "scikit-build-core", "cmake>=3.28", "ninja", "py-rattler"]
_IS_ARM_LINUX = (sys.platform, platform.machine()) == ("linux", "aarch64")


def _conda_packages() -> list[str]:
    packages = ["flatbuffers", "libvulkan-headers", "libvulkan-loader", "mesa-lavapipe>=26"]
    packages += ["shaderc", "spirv-headers", "spirv-tools"]
    if not _IS_ARM_LINUX:  # conda-forge has none there, so tests take the system's
        packages.append("vulkan-validation-layers")
    if (sys.platform, platform.machine()) == ("darwin", "arm64"):
        packages.append("mesa-kosmickrisp")  # Vulkan on Metal
    return packages


def run(*command: str | Path, env: Mapping[str, str] | None = None, cwd: Path = ROOT) -> None:
    subprocess.run(command, check=True, cwd=cwd, env=env or environment())


def environment() -> dict[str, str]:
    path = os.pathsep.join([str(SCRIPTS), os.environ.get("PATH", os.defpath)])
    # Python compiles only the modules that are used, and so it must be allowed to keep them.
    return {**os.environ, "PATH": path, "VIRTUAL_ENV": str(VENV), "PYTHONDONTWRITEBYTECODE": ""}


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Waits for any other process that is making this file or folder, as tests run in parallel."""
    from filelock import FileLock  # ./dev imports this file before anything is installed

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f"{path.name}.lock")):
        yield


def compiled(compiler: str, source: Path, result: Path, *flags: str) -> Path:
    """Compiles one C++ file, unless the result is newer."""
    with sole_writer(result):
        if not result.exists() or result.stat().st_mtime < source.stat().st_mtime:
            run(compiler, "-std=c++17", *flags, source, "-o", result, "-ldl")
    return result


def prepare() -> None:
    _once("python", [_TORCH, *_BUILD_PACKAGES], "installing Python packages", _install_python)
    _once("tools", _conda_packages(), "installing the Vulkan toolchain", _install_tools)
    _once("vkq", _build_inputs(), "building vkq", _build)


def _once(name: str, inputs: Iterable[str], doing: str, action: Callable[[], None]) -> None:
    stamp = HOME / f"{name}.stamp"
    digest = hashlib.sha256("\n".join([str(ROOT), *inputs]).encode()).hexdigest()
    if not stamp.exists() or stamp.read_text() != digest:
        print(f"dev: {doing}", file=sys.stderr, flush=True)
        action()
        stamp.write_text(digest)


def _install_python() -> None:
    if _IS_ARM_LINUX:
        advice = "set PIP_EXTRA_INDEX_URL to PyTorch's index of CPU builds"
        print(f"dev: the default torch brings gigabytes of CUDA; to avoid it, {advice}", flush=True)
    if not any(SCRIPTS.glob("pip*")):
        run(sys.executable, "-m", "venv", VENV)
    _pip_install(_TORCH, *_BUILD_PACKAGES)


def _pip_install(*arguments: str) -> None:
    run(PYTHON, "-m", "pip", "install", "--quiet", "--no-compile", *arguments)


def _install_tools() -> None:
    run(PYTHON, "-m", "tools.conda", _CONDA_PREFIX, *_conda_packages())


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
