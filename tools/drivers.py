"""The environment that points the Vulkan loader at a driver."""

import json
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.workspace import HOME, PYTHON, TOOLCHAIN, environment, run

DRIVERS = ["auto", "lavapipe", "swiftshader", "debian-lavapipe", "gpu-assisted"]

_FOLDER = HOME / "vulkan"
_SWIFTSHADER = Path("usr/lib/chromium/vk_swiftshader_icd.json")

# GPU-assisted validation adds a bounds check to each access of a kernel. The check loads a pointer
# from a buffer, and then the binding's size through that pointer. Where no lane is active, as after
# a loop's last turn, Mesa 26.2's lavapipe takes the pointer for null, still loads through it, and
# crashes. Mesa 22.3 makes false reports instead, and SwiftShader has no such pointers.
_MESA_FOR_VALIDATION = "26.1"
_GPU_ASSISTED = {
    "GPUAV_ENABLE": "true",
    "GPUAV_FORCE_ON_ROBUSTNESS": "false",  # it would make a stray access legal
    "GPUAV_POST_PROCESS_DESCRIPTOR_INDEXING": "false",  # no kernel has an array of descriptors
    "VALIDATE_CORE": "false",  # these two have a run of their own
    "VALIDATE_SYNC": "false",
    "MESSAGE_ID_FILTER": "WARNING-Setting-Limit-Adjusted",  # the features that the layer turns on
}


def driver_environment(driver: str) -> dict[str, str]:
    if platform.system() != "Linux":
        return _on_mac_or_windows(driver)
    env = environment()
    libraries = [_libraries()]
    env["VK_ADD_LAYER_PATH"] = str(TOOLCHAIN / "share/vulkan/explicit_layer.d")
    if driver == "auto":
        # A GPU wins if there is one. The system's lavapipe may be old and many times slower.
        env["VK_ADD_DRIVER_FILES"] = str(_lavapipe(TOOLCHAIN, "lavapipe.json"))
        env["VK_LOADER_DRIVERS_DISABLE"] = "lvp_icd*"
    elif driver == "lavapipe":
        env["VK_DRIVER_FILES"] = str(_lavapipe(TOOLCHAIN, "lavapipe.json"))
    elif driver == "swiftshader":
        env["VK_DRIVER_FILES"] = str(_swiftshader())
    elif driver == "debian-lavapipe":
        library = _debian_lavapipe()
        libraries.append(library.parent)
        env["VK_DRIVER_FILES"] = str(_manifest_for(library, "debian-lavapipe.json"))
    else:
        env["VK_DRIVER_FILES"] = str(_lavapipe(_mesa_for_validation(), "gpu-assisted.json"))
        env["VK_INSTANCE_LAYERS"] = "VK_LAYER_KHRONOS_validation"
        env["GALLIVM_PERF"] = ""  # so that CI also runs every kernel as LLVM optimizes it
        env |= {f"VK_KHRONOS_VALIDATION_{name}": value for name, value in _GPU_ASSISTED.items()}
    env["LD_LIBRARY_PATH"] = os.pathsep.join(
        filter(None, [*map(str, libraries), env.get("LD_LIBRARY_PATH")])
    )
    return env


def _on_mac_or_windows(driver: str) -> dict[str, str]:
    """By default, the toolchain's drivers join the system's. A Mac has its GPU among those."""
    if driver not in ("auto", "lavapipe"):
        sys.exit(f"dev: the driver {driver} is only for Linux")
    env = environment()
    manifests = TOOLCHAIN.rglob("*_icd*.json" if driver == "auto" else "lvp_icd*.json")
    variable = "VK_ADD_DRIVER_FILES" if driver == "auto" else "VK_DRIVER_FILES"
    env[variable] = os.pathsep.join(map(str, manifests))
    env["VK_ADD_LAYER_PATH"] = os.pathsep.join(
        str(each.parent) for each in TOOLCHAIN.rglob("VkLayer_khronos_validation.json")
    )
    if platform.system() == "Darwin":
        # A fallback, so that the toolchain's libraries replace none of the system's.
        env["DYLD_FALLBACK_LIBRARY_PATH"] = f"{TOOLCHAIN / 'lib'}:/usr/local/lib:/usr/lib"
    else:
        env["PATH"] += f"{os.pathsep}{TOOLCHAIN / 'bin'}"
    return env


def _libraries() -> Path:
    """The few toolchain libraries that must win over the system's."""
    folder = _FOLDER / "lib"
    folder.mkdir(parents=True, exist_ok=True)
    for name in ["libvulkan.so.1", "libVkLayer_khronos_validation.so", "libstdc++.so.6"]:
        if (TOOLCHAIN / "lib" / name).exists() and not (folder / name).is_symlink():
            (folder / name).symlink_to(os.path.relpath(TOOLCHAIN / "lib" / name, folder))
    return folder


def _manifest_for(library: Path, name: str) -> Path:
    """Writes the file that names a driver to the loader, unless it is there."""
    manifest = _FOLDER / name
    if not manifest.exists():
        driver = {"library_path": str(library), "api_version": "1.3.0"}
        manifest.write_text(json.dumps({"file_format_version": "1.0.0", "ICD": driver}))
    return manifest


def _lavapipe(conda_prefix: Path, manifest_name: str) -> Path:
    return _manifest_for(conda_prefix / "lib/libvulkan_lvp.so", manifest_name)


def _mesa_for_validation() -> Path:
    prefix = _FOLDER / f"mesa-{_MESA_FOR_VALIDATION}"
    if not (prefix / "lib/libvulkan_lvp.so").exists():
        run(PYTHON, "-m", "tools.conda", prefix, f"mesa-lavapipe={_MESA_FOR_VALIDATION}")
    return prefix


def _debian_lavapipe() -> Path:
    """Unpacks the distribution's lavapipe, with the libraries that the system lacks for it."""
    root = _FOLDER / "debian-lavapipe"
    if not root.exists():
        with tempfile.TemporaryDirectory(dir=_FOLDER) as scratch:
            Path(scratch, "partial").mkdir()
            settings = [f"Dir::Cache::archives={scratch}", "Debug::NoLocking=1"]
            apt = ["apt-get", "-qq", "-oAPT::Sandbox::User=root", *(f"-o{s}" for s in settings)]
            flags = ["--yes", "--download-only", "--reinstall", "--no-install-recommends"]
            run(*apt, "install", *flags, "mesa-vulkan-drivers")
            for package in Path(scratch).glob("*.deb"):
                run("dpkg-deb", "--extract", package, f"{scratch}/root")
            Path(scratch, "root").rename(root)
    return next(root.glob("usr/lib/*/libvulkan_lvp.so"))


def _swiftshader() -> Path:
    unpacked = _FOLDER / "swiftshader"
    for root in [Path("/"), unpacked]:
        if (root / _SWIFTSHADER).exists():
            return root / _SWIFTSHADER
    unpacked.mkdir(parents=True, exist_ok=True)
    try:
        run("apt-get", "download", "chromium-common", cwd=unpacked)
        run("dpkg-deb", "--extract", next(unpacked.glob("*.deb")), unpacked)
    except (OSError, subprocess.CalledProcessError):
        sys.exit("dev: SwiftShader comes from Debian's chromium-common, which apt could not fetch")
    return unpacked / _SWIFTSHADER
