"""Puts vkq-run and the libraries that it needs into a bundle."""

import shutil
import sysconfig
import tempfile
from importlib import metadata
from pathlib import Path

from tools.workspace import HOME, PYTHON, ROOT, TOOLCHAIN, VENV, run, sole_writer

_AARCH64_BUILD = HOME / "aarch64" / "build"
_LIBRARIES = [
    "",
    "_backend_xnnpack",
    "_etdump",
    "_kernels_optimized",
    "_kernels_quantized",
    "_threadpool",
]


def add_host_runner(bundle: Path) -> None:
    packages = Path(sysconfig.get_path("purelib"))
    _copy(bundle / "bin", VENV / "bin" / "vkq-run")
    _copy(bundle / "lib", packages / "vkq" / "lib" / "libvkq.so")
    _add_executorch(bundle, packages)


def add_aarch64_runner(bundle: Path) -> None:
    if shutil.which("aarch64-linux-gnu-g++") is None:
        raise FileNotFoundError("the cross compiler is missing: apt install g++-aarch64-linux-gnu")
    with sole_writer(_AARCH64_BUILD):
        _build_aarch64_runner(bundle, _AARCH64_BUILD)


def _build_aarch64_runner(bundle: Path, build: Path) -> None:
    packages = unpacked_executorch(metadata.version("executorch").partition("+")[0], "aarch64")
    settings = {
        "CMAKE_TOOLCHAIN_FILE": ROOT / "runtime" / "cmake" / "aarch64-linux.cmake",
        "CMAKE_PREFIX_PATH": TOOLCHAIN,
        "executorch_DIR": packages / "executorch" / "share" / "cmake",
    }
    run("cmake", "-S", ROOT, "-B", build, "-GNinja", *(f"-D{k}={v}" for k, v in settings.items()))
    run("cmake", "--build", build)
    run("cmake", "--install", build, "--strip", "--prefix", build / "installed")
    add_installed_runner(bundle, build / "installed")
    _add_executorch(bundle, packages)


def add_installed_runner(bundle: Path, prefix: Path) -> None:
    _copy(bundle / "bin", prefix / "bin" / "vkq-run")
    _copy(bundle / "lib", *prefix.glob("lib/*.so"))


def unpacked_executorch(version: str, machine: str) -> Path:
    """A wheel's contents, for its libraries and headers."""
    folder = HOME / "wheels" / f"executorch-{version}-{machine}"
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        options = [f"--platform=manylinux_2_28_{machine}", "--python-version=3.11", "--no-deps"]
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            run(
                PYTHON,
                "-m",
                "pip",
                "download",
                "--quiet",
                *options,
                "-d",
                scratch,
                f"executorch=={version}",
            )
            shutil.unpack_archive(next(Path(scratch).glob("*.whl")), f"{scratch}/unpacked", "zip")
            Path(scratch, "unpacked").rename(folder)
    return folder


def _add_executorch(bundle: Path, packages: Path) -> None:
    libraries = packages / "executorch" / "lib"
    _copy(bundle / "lib", *(libraries / f"libexecutorch{name}.so" for name in _LIBRARIES))
    licences = packages.glob("executorch-*.dist-info/licenses/*")
    _copy(bundle / "licences" / "executorch", *filter(Path.is_file, licences))


def _copy(folder: Path, *files: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        (folder / file.name).unlink(missing_ok=True)  # another process may be running it
        shutil.copy(file, folder)
