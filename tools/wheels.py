"""ExecuTorch's wheels for other machines and of other releases."""

import shutil
import tempfile
from pathlib import Path

from tools.workspace import HOME, PYTHON, run


def unpacked_executorch(version: str, machine: str) -> Path:
    """A wheel's contents, for its libraries and headers."""
    folder = HOME / "wheels" / f"executorch-{version}-{machine}"
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        options = [f"--platform=manylinux_2_28_{machine}", "--python-version=3.11", "--no-deps"]
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            run(
                PYTHON,
                "-m",
                "pip",
                "download",
                "--quiet",
                *options,
                "-d",
                scratch,
                f"executorch=={version}",
            )
            shutil.unpack_archive(next(Path(scratch).glob("*.whl")), f"{scratch}/unpacked", "zip")
            Path(scratch, "unpacked").rename(folder)
    return folder
