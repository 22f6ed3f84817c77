"""Builds and installs the runtime under .dev/, for this machine or for another."""

import shutil
from pathlib import Path

from tools.workspace import HOME, ROOT, TOOLCHAIN, run, sole_writer

TOOLCHAIN_FILES = ROOT / "runtime" / "cmake"


def installed(name: str, **settings: str | Path) -> Path:
    """Returns the installation's folder. `settings` are CMake's variables."""
    build = HOME / "builds" / name
    defines = [f"-D{key}={value}" for key, value in settings.items()]
    with sole_writer(build):
        run(
            "cmake",
            "-S",
            ROOT,
            "-B",
            build,
            "-GNinja",
            f"-DCMAKE_PREFIX_PATH={TOOLCHAIN}",
            *defines,
        )
        run("cmake", "--build", build)
        run("cmake", "--install", build, "--strip", "--prefix", build / "installed")
    return build / "installed"


def standalone(name: str, **settings: str | Path) -> Path:
    return installed(f"standalone-{name}", VKQ_STANDALONE="ON", **settings)


def aarch64_toolchain() -> Path:
    if shutil.which("aarch64-linux-gnu-g++") is None:
        raise FileNotFoundError("the cross compiler is missing: apt install g++-aarch64-linux-gnu")
    return TOOLCHAIN_FILES / "aarch64-linux.cmake"


def standalone_for_android(ndk: Path) -> Path:
    toolchain = ndk.absolute() / "build" / "cmake" / "android.toolchain.cmake"
    if not toolchain.is_file():
        raise FileNotFoundError(f"{ndk}: is no Android NDK, as it lacks {toolchain.name}")
    return standalone(
        f"android-{ndk.resolve().name}",  # CMake keeps a build's first toolchain
        CMAKE_TOOLCHAIN_FILE=toolchain,
        ANDROID_ABI="arm64-v8a",
        ANDROID_PLATFORM="android-26",
    )
