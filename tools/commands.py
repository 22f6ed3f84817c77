"""The command line of ./dev."""

import argparse
import os
import subprocess
import sys

from tools import workspace
from tools.drivers import DRIVERS, driver_environment
from tools.lint import lint

_COMMANDS = """commands:
  demo [IMAGE]     quantize ResNet-50, lower it and classify a photograph
  test [ARGS]      run the tests; ARGS go to pytest
  suite [ARGS]     run ExecuTorch's backend operator suite through vkq; ARGS go to pytest
  suite opinfo     the same for PyTorch's own samples of its operators
  test-1.6 [ARGS]  run the end-to-end tests on ExecuTorch 1.6, which downloads some gigabytes
  fuzz [ARGS]      run a thousand random graphs beside eager; see ./dev fuzz --help
  sweep [ARGS]     export and run every architecture of transformers; see ./dev sweep --help
  gguf FOLDER      compare vkq's reading of GGUF files with llama.cpp's, whose programs are there
  bundle [ARGS]    make the self-test bundle for a device; see ./dev bundle --help
  phone [ARGS]     run that bundle on a phone over adb; see ./dev phone --help
  bench [ARGS]     run the benchmarks; see ./dev bench --help
  counts [ARGS]    count what GPUs' compilers make of the hot layers; see ./dev counts --help
  lint             check formatting, types and layers, in Python and C++
  run COMMAND...   run any command in the environment, such as python or vkq-run
"""

_OPINFO_CASES = "-p tools.opinfo tools/opinfo.py"
_EXECUTORCH_CASES = "-p tools.suite --pyargs executorch.backends.test.suite.operators"
_PROGRAMS = {
    "demo": "python -m examples.classify_resnet50",
    "test": "pytest -n auto --dist worksteal",
    "suite": "pytest -q -n auto --dist worksteal --tb=short -p no:logging",
    "test-1.6": "python -m tools.newer_executorch",
    "fuzz": "python -m tools.random_graphs",
    "sweep": "python -m tools.sweep",
    "gguf": "python -m tools.gguf_check",
    "bundle": "python -m tools.bundle",
    "phone": "python -m tools.phone",
    "bench": "python -m tools.benchmarks",
    "counts": "python -m tools.counts",
    "run": "",
}


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="./dev", epilog=_COMMANDS, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--driver",
        choices=DRIVERS,
        default="auto",
        help="auto takes a GPU, or else lavapipe; gpu-assisted checks each access of a kernel",
    )
    parser.add_argument("command", choices=[*_PROGRAMS, "lint"])
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if options.command == "run" and not options.arguments:
        parser.error("run needs a command")
    try:
        workspace.prepare()
        if options.command == "lint":
            lint()
            return 0
        _execute(options.command, options.arguments, driver_environment(options.driver))
    except subprocess.CalledProcessError as error:
        print(f"dev: {error.cmd[0]} failed; its output is above", file=sys.stderr)
    except OSError as error:
        print(f"dev: {error}", file=sys.stderr)
    return 1


def _execute(command: str, arguments: list[str], env: dict[str, str]) -> None:
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(workspace.ROOT), env.get("PYTHONPATH")]))
    if command in ("test", "suite"):
        os.chdir(workspace.ROOT)
    words = _PROGRAMS[command].split() + arguments
    if command == "suite":
        is_opinfo = arguments[:1] == ["opinfo"]
        cases = _OPINFO_CASES if is_opinfo else _EXECUTORCH_CASES
        words = _PROGRAMS[command].split() + cases.split() + arguments[is_opinfo:]
    os.execvpe(words[0], words, env)
