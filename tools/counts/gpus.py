"""The GPUs whose compilers run with no hardware, and how to start a program on each."""

import os
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from tools.counts import dialects
from tools.unstable import loader_in, unpack
from tools.workspace import HOME

FOLDER = HOME / "counts"
# The drivers, and devices that accept their work and execute nothing.
_MESA = ["mesa-vulkan-drivers", "mesa-drm-shim"]
_PATIENCE = 120  # seconds; some kernels keep PowerVR's compiler busy for many minutes

Statistics: TypeAlias = Mapping[str, str]


class CannotRun(Exception):
    """A program has failed on a driver."""


@dataclass(frozen=True)
class Driver:
    manifest: str
    shim: str
    architecture: str  # Debian builds some drivers only for Arm, and those run under qemu
    dialect: dialects.Dialect
    # From the driver's statistics: a thread's 32-bit registers, and the name of its spill count.
    registers: Callable[[Statistics], int]
    spills: str


@dataclass(frozen=True)
class Gpu:
    title: str
    driver: Driver
    subgroup_size: int
    variables: Mapping[str, str]
    least_subgroup_size: int = 0  # if it has two

    def run(self, program: Path, *arguments: str | Path) -> str:
        """The program must be built for the driver's architecture. Returns its output."""
        driver = self.driver
        root = FOLDER / driver.architecture
        libraries = unpack(root, _MESA, driver.architecture)
        command: list[str | Path] = [loader_in(libraries, driver.architecture)]
        command += ["--library-path", f"{libraries}:{program.parent.parent}/lib"]
        command += ["--preload", libraries / f"lib{driver.shim}_noop_drm_shim.so"]
        if driver.architecture == "arm64":
            command = ["qemu-aarch64", "-cpu", "cortex-a72", *command]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("VK", "LD_"))}
        variables = {
            "VK_DRIVER_FILES": str(root / f"usr/share/vulkan/icd.d/{driver.manifest}_icd.json"),
            "VK_LOADER_LAYERS_DISABLE": "~implicit~",
            "VKQ_PRIVATE_DRIVER_RUNS_NOTHING": "1",
            "MESA_SHADER_CACHE_DISABLE": "true",
            **self.variables,
        }
        try:
            done = subprocess.run(
                [*command, program, *arguments],
                env=inherited | variables,
                capture_output=True,
                text=True,
                timeout=_PATIENCE,
            )
        except subprocess.TimeoutExpired as error:
            raise CannotRun(f"{program.name} did not finish on the {self.title}") from error
        if done.returncode != 0:
            raise CannotRun(f"{program.name} failed on the {self.title}:\n{done.stderr}")
        return done.stdout


def _named(name: str, width: int = 1) -> Callable[[Statistics], int]:
    return lambda statistics: width * int(statistics[name])


def _v3d_registers(statistics: Statistics) -> int:
    """The driver tells only how many threads share the register file."""
    return 128 // int(statistics["Thread Count"])


_VECTORS = _named("Registers used", width=4)
_TURNIP = Driver("freedreno", "freedreno", "amd64", dialects.ADRENO, _VECTORS, "STP Count")
_PANVK = Driver("panfrost", "panfrost", "arm64", dialects.MALI, _named("Registers used"), "Spills")
_V3DV = Driver("broadcom", "v3d", "arm64", dialects.V3D, _v3d_registers, "TMU Spills")
_PVR = Driver("powervr_mesa", "powervr", "arm64", dialects.NIR, _named("Temp count"), "Spill count")
_NVK = Driver(
    "nouveau", "nouveau", "amd64", dialects.NVIDIA, _named("Number of GPRs"), "Spills to memory"
)
_RADV = Driver("radeon", "amdgpu", "amd64", dialects.AMD, _named("VGPRs"), "Spilled VGPRs")

_ANY_MALI = {"PAN_I_WANT_A_BROKEN_VULKAN_DRIVER": "1"}

GPUS = {
    "a740": Gpu("Adreno 740", _TURNIP, 128, {"FD_GPU_ID": "740"}, least_subgroup_size=64),
    "a750": Gpu("Adreno 750", _TURNIP, 128, {"FD_GPU_ID": "750"}, least_subgroup_size=64),
    "a830": Gpu("Adreno 830", _TURNIP, 64, {"FD_GPU_ID": "830"}),
    "g610": Gpu("Mali-G610", _PANVK, 16, {"PAN_GPU_ID": "a867", **_ANY_MALI}),
    "g720": Gpu("Mali-G720", _PANVK, 16, {"PAN_GPU_ID": "c800:4", **_ANY_MALI}),
    "v3d": Gpu("V3D 7.1", _V3DV, 16, {"V3D_GPU_ID": "71"}),
    "powervr": Gpu("PowerVR BXS", _PVR, 32, {"PVR_I_WANT_A_BROKEN_VULKAN_DRIVER": "1"}),
    "nvk": Gpu("NVIDIA GA102", _NVK, 32, {"NOUVEAU_CHIPSET": "172"}),
    "radv": Gpu("AMD Navi 31", _RADV, 64, {"AMDGPU_GPU_ID": "navi31"}),
}
