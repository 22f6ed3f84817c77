"""Unpacks a recent Mesa from Debian's unstable suite. Nothing is installed."""

import subprocess
import sys
import tempfile
from pathlib import Path

from devtools.workspace import HOME, run

FOLDER = HOME / "counts"
# The drivers, and devices that accept their work and execute nothing.
_PACKAGES = ["mesa-vulkan-drivers", "mesa-drm-shim"]
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def unpacked_mesa(architecture: str) -> Path:
    """A root folder with Mesa and every library that it needs, the C library included."""
    root = FOLDER / architecture
    if not root.exists():
        print(f"dev: fetching Mesa for {architecture}", file=sys.stderr, flush=True)
        FOLDER.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            for package in _download(architecture, Path(scratch)):
                run("dpkg-deb", "--extract", package, f"{scratch}/root")
            Path(scratch, "root").rename(root)
    return root


def _download(architecture: str, state: Path) -> list[Path]:
    """With a private apt that believes that nothing is installed."""
    for folder in ("lists/partial", "archives/partial", "no-parts"):
        (state / folder).mkdir(parents=True)
    (state / "sources.list").write_text(f"deb [signed-by={_KEYRING}] {_mirror()} sid main\n")
    settings = {
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "APT::Sandbox::User": "root",  # its own user could not enter the folder
        "Debug::NoLocking": 1,
        "Dir::Cache": state,
        "Dir::Etc::sourcelist": state / "sources.list",
        "Dir::Etc::sourceparts": state / "no-parts",
        "Dir::State::extended_states": state / "extended_states",
        "Dir::State::lists": state / "lists",
        "Dir::State::status": "/dev/null",
    }
    apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
    run(*apt, "update")
    run(*apt, "install", "--yes", "--download-only", "--no-install-recommends", *_PACKAGES)
    return sorted(state.glob("archives/*.deb"))


def _mirror() -> str:
    """The one from which this machine takes Debian's main archive."""
    query = ["apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)"]
    for line in subprocess.check_output(query, text=True).splitlines():
        release, address = line.split()
        if "-" not in release and "debian" in address:  # not bookworm-security or the like
            return address
    raise FileNotFoundError("Mesa comes from Debian's archive, and apt knows no mirror of it")
