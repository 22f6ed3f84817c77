"""Makes the self-test bundle: copy it to a device, unpack it and run ./self-test."""

import argparse
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.bundle import runners
from tools.workspace import ROOT


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bundle", description=__doc__)
    target = parser.add_mutually_exclusive_group()
    target.add_argument("--arch", choices=["host", "aarch64"], default="host", help="for Linux")
    target.add_argument("--runner", type=Path, metavar="PREFIX", help="your own installed vkq-run")
    parser.add_argument("--cases", default="", metavar="REGEX", help="default: all")
    parser.add_argument("--out", type=Path, default=Path("out"), help="folder for the archive")
    options = parser.parse_args()
    machine = platform.machine() if options.arch == "host" else options.arch
    name = "vkq-self-test" if options.runner else f"vkq-self-test-{machine}"
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder, name)
        if options.runner:
            runners.add_installed_runner(bundle, options.runner)
        elif machine == platform.machine():
            runners.add_host_runner(bundle)
        else:
            runners.add_aarch64_runner(bundle)
        print("exporting the programs", flush=True)
        from tools.bundle.checks import write_checks  # PyTorch takes seconds to import
        from tools.bundle.speed import write_speed_list

        write_checks(bundle, options.cases)
        write_speed_list(bundle, options.cases)
        shutil.copy(Path(__file__).with_name("self-test"), bundle)
        shutil.copy(ROOT / "LICENSE", bundle)
        archive = Path(shutil.make_archive(str(options.out / name), "gztar", folder, name))
    print(f"wrote {archive} ({archive.stat().st_size / 1e6:.1f} MB)")


try:
    main()
except (OSError, subprocess.CalledProcessError) as error:
    sys.exit(f"dev: {error}")
