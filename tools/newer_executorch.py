"""Runs the end-to-end tests on ExecuTorch 1.6, in an environment of its own.

vkq is built as users get it: against 1.5.1's headers.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.workspace import HOME, ROOT, TOOLCHAIN, run

_VERSION = "1.6.0"
_VENV = HOME / f"executorch-{_VERSION}"
_TESTS = ["tests/end_to_end", "tests/golden"]


def main() -> int:
    python = _VENV / "bin" / "python"
    if not python.exists():
        run(sys.executable, "-m", "venv", _VENV)
    with tempfile.TemporaryDirectory() as folder:
        settings = f"--config-settings=cmake.define.CMAKE_PREFIX_PATH={TOOLCHAIN}"
        build = ["wheel", "--quiet", "--no-deps", "--no-build-isolation", settings]
        run(sys.executable, "-m", "pip", *build, "--wheel-dir", folder, ROOT)
        wheel = next(Path(folder).glob("*.whl"))
        install: list[str | Path] = [python, "-m", "pip", "install", "--quiet"]
        run(*install, f"executorch=={_VERSION}", f"{wheel}[models]", "pytest-xdist")
        run(*install, "--force-reinstall", "--no-deps", wheel)

    # The checkout must stay off the path, or its vkq, which has no library, would hide the wheel's.
    tools = _VENV / "tools"
    if not tools.exists():
        tools.symlink_to(ROOT / "tools")
    pytest: list[str | Path] = [
        python,
        "-m",
        "pytest",
        "-q",
        "-n",
        "auto",
        "-o",
        "pythonpath=tests",
    ]
    targets = [Path(each).absolute() for each in sys.argv[1:]] or [ROOT / each for each in _TESTS]
    path = os.pathsep.join([str(python.parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(_VENV)}
    return subprocess.run([*pytest, *targets], env=environment, cwd=_VENV).returncode


if __name__ == "__main__":
    sys.exit(main())
