"""Puts vkq-run and the libraries that it needs into a bundle."""

import shutil
import sysconfig
import zipfile
from importlib import metadata
from pathlib import Path

from devtools.workspace import HOME, PYTHON, ROOT, TOOLS, VENV, run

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
    packages, build = _aarch64_executorch(), HOME / "aarch64" / "build"
    settings = {
        "CMAKE_TOOLCHAIN_FILE": ROOT / "runtime" / "cmake" / "aarch64-linux.cmake",
        "CMAKE_PREFIX_PATH": TOOLS,
        "CMAKE_UNITY_BUILD": "ON",
        "CMAKE_UNITY_BUILD_BATCH_SIZE": 0,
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


def _aarch64_executorch() -> Path:
    version = metadata.version("executorch").partition("+")[0]
    folder = HOME / "aarch64" / f"executorch-{version}"
    if not folder.exists():
        wheels, platform = folder.with_name("wheels"), "--platform=manylinux_2_28_aarch64"
        options = ["--quiet", "--no-deps", "--only-binary=:all:", platform, f"--dest={wheels}"]
        run(PYTHON, "-m", "pip", "download", *options, f"executorch=={version}")
        with zipfile.ZipFile(next(wheels.glob(f"executorch-{version}-*.whl"))) as wheel:
            wheel.extractall(wheels / "unpacked")
        (wheels / "unpacked").rename(folder)
    return folder


def _add_executorch(bundle: Path, packages: Path) -> None:
    libraries = packages / "executorch" / "lib"
    _copy(bundle / "lib", *(libraries / f"libexecutorch{name}.so" for name in _LIBRARIES))
    licences = packages.glob("executorch-*.dist-info/licenses/*")
    _copy(bundle / "licences" / "executorch", *filter(Path.is_file, licences))


def _copy(folder: Path, *files: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copy(file, folder)
