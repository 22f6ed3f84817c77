"""The environment that points the Vulkan loader at a driver."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from devtools.workspace import HOME, TOOLS, environment, run

DRIVERS = ["auto", "lavapipe", "swiftshader"]

_FOLDER = HOME / "vulkan"
_SWIFTSHADER = Path("usr/lib/chromium/vk_swiftshader_icd.json")


def driver_environment(driver: str) -> dict[str, str]:
    env = environment()
    env["LD_LIBRARY_PATH"] = os.pathsep.join(
        filter(None, [str(_libraries()), env.get("LD_LIBRARY_PATH")])
    )
    env["VK_ADD_LAYER_PATH"] = str(TOOLS / "share/vulkan/explicit_layer.d")
    if driver == "auto":
        # A GPU wins if there is one. The system's lavapipe may be old and many times slower.
        env["VK_ADD_DRIVER_FILES"] = str(_lavapipe())
        env["VK_LOADER_DRIVERS_DISABLE"] = "lvp_icd*"
    else:
        env["VK_DRIVER_FILES"] = str(_lavapipe() if driver == "lavapipe" else _swiftshader())
    return env


def _libraries() -> Path:
    """The few toolchain libraries that must win over the system's."""
    folder = _FOLDER / "lib"
    folder.mkdir(parents=True, exist_ok=True)
    for name in ["libvulkan.so.1", "libVkLayer_khronos_validation.so", "libstdc++.so.6"]:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(os.path.relpath(TOOLS / "lib" / name, folder))
    return folder


def _lavapipe() -> Path:
    manifest = _FOLDER / "lavapipe.json"
    if not manifest.exists():
        shutil.copy(next((TOOLS / "share/vulkan/icd.d").glob("lvp_icd*.json")), manifest)
    return manifest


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
