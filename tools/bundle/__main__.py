"""Makes the self-test bundle: copy it to a device, unpack it and run ./self-test."""

import argparse
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tools import builds
from tools.workspace import ROOT


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bundle", description=__doc__)
    target = parser.add_mutually_exclusive_group()
    target.add_argument("--arch", choices=["host", "aarch64"], default="host", help="for Linux")
    target.add_argument("--ndk", type=Path, metavar="FOLDER", help="for 64-bit Android phones")
    target.add_argument("--runner", type=Path, metavar="PREFIX", help="your own installed vkq-run")
    parser.add_argument("--cases", default="", metavar="REGEX", help="default: all")
    parser.add_argument("--out", type=Path, default=Path("out"), help="folder for the archive")
    options = parser.parse_args()
    name, prefix = _name_and_runtime(options)
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder, name)
        _copy(bundle / "bin", prefix / "bin" / "vkq-run")
        if options.runner:  # the standalone one is a single file
            _copy(bundle / "lib", *prefix.glob("lib/*.so"))
        print("exporting the programs", flush=True)
        from tools.bundle.checks import write_checks  # PyTorch takes seconds to import
        from tools.bundle.speed import write_speed_list

        write_checks(bundle, options.cases)
        write_speed_list(bundle, options.cases)
        shutil.copy(Path(__file__).with_name("self-test"), bundle)
        shutil.copy(ROOT / "LICENSE", bundle)
        archive = Path(shutil.make_archive(str(options.out / name), "gztar", folder, name))
    print(f"wrote {archive} ({archive.stat().st_size / 1e6:.1f} MB)")


def _name_and_runtime(options: argparse.Namespace) -> tuple[str, Path]:
    """Returns the bundle's name, and the installation whose vkq-run it gets."""
    if options.runner:
        return "vkq-self-test", options.runner
    if options.ndk:
        return "vkq-self-test-android", builds.standalone_for_android(options.ndk)
    if options.arch in ("host", platform.machine()):
        return f"vkq-self-test-{platform.machine()}", builds.standalone("host")
    toolchain = builds.aarch64_toolchain()
    return "vkq-self-test-aarch64", builds.standalone("aarch64", CMAKE_TOOLCHAIN_FILE=toolchain)


def _copy(folder: Path, *files: Path) -> None:
    folder.mkdir(parents=True)
    for file in files:
        shutil.copy(file, folder)


try:
    main()
except (OSError, subprocess.CalledProcessError) as error:
    sys.exit(f"dev: {error}")
