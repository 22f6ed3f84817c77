"""Runs the self-test bundle on a phone over adb, and fetches its report."""

import argparse
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

_FOLDER = "/data/local/tmp/vkq-self-test"  # the one place where adb's shell may run programs
_REPORT_START = b"device "


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev phone", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a word of the checks to run")
    parser.add_argument("--bundle", type=Path, default=Path("out/vkq-self-test-android.tar.gz"))
    parser.add_argument("--report", type=Path, default=Path("out/vkq-report.txt"))
    parser.add_argument("--serial", help="which phone, if adb has several")
    options = parser.parse_args()
    if shutil.which("adb") is None:
        raise FileNotFoundError("adb is missing: install Android's platform tools")
    if not options.bundle.is_file():
        raise FileNotFoundError(
            f"{options.bundle}: is missing. Run ./dev bundle --ndk FOLDER first"
        )
    if options.report.exists() and not options.report.read_bytes().startswith(_REPORT_START):
        raise FileExistsError(f"{options.report}: is no report, so it is not replaced")

    adb = ["adb", *(["-s", options.serial] if options.serial else [])]
    subprocess.run([*adb, "shell", f"rm -rf {_FOLDER} && mkdir -p {_FOLDER}"], check=True)
    try:
        subprocess.run([*adb, "push", options.bundle.absolute(), f"{_FOLDER}/b.tar.gz"], check=True)
        unpack = f"cd {_FOLDER} && tar xzf b.tar.gz && mv vkq-self-test* bundle"
        subprocess.run([*adb, "shell", unpack], check=True)
        test = f"sh {_FOLDER}/bundle/self-test {shlex.quote(options.pattern)}"
        status = subprocess.run([*adb, "shell", test]).returncode
        _fetch_report(adb, options.report)
    finally:
        subprocess.run([*adb, "shell", f"rm -rf {_FOLDER}"])
    print(f"fetched {options.report}")
    return status


def _fetch_report(adb: list[str], target: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.txt")
        subprocess.run([*adb, "pull", f"{_FOLDER}/bundle/report.txt", report], check=True)
        if not report.read_bytes().startswith(_REPORT_START):
            raise OSError("the self-test did not start, so there is no report; its output is above")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(report, target)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError:
        sys.exit("dev: adb failed; its output is above")
    except OSError as error:
        sys.exit(f"dev: {error}")
