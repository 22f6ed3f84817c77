"""Unpacks packages from Debian's unstable suite. Nothing is installed."""

import subprocess
import sys
import tempfile
from pathlib import Path

from tools.workspace import run, sole_writer

_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
_TRIPLES = {"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu"}
_LOADERS = {"amd64": "ld-linux-x86-64.so.2", "arm64": "ld-linux-aarch64.so.1"}


def unpack(root: Path, packages: list[str], architecture: str) -> Path:
    """Fills `root` with them and every library that they need. Returns the libraries' folder."""
    with sole_writer(root):
        if not root.exists():
            print(f"dev: fetching {packages[0]} for {architecture}", file=sys.stderr, flush=True)
            with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
                for package in _download(packages, architecture, Path(scratch)):
                    run("dpkg-deb", "--extract", package, f"{scratch}/root")
                Path(scratch, "root").rename(root)
    return root / "usr/lib" / _TRIPLES[architecture]


def loader_in(libraries: Path, architecture: str) -> Path:
    """The packages need a newer C library than the host's, so its loader must start a program."""
    return libraries / _LOADERS[architecture]


def _download(packages: list[str], architecture: str, state: Path) -> list[Path]:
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
    run(*apt, "install", "--yes", "--download-only", "--no-install-recommends", *packages)
    return sorted(state.glob("archives/*.deb"))


def _mirror() -> str:
    """The one from which this machine takes Debian's main archive."""
    query = ["apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)"]
    for line in subprocess.check_output(query, text=True).splitlines():
        release, address = line.split()
        if "-" not in release and "debian" in address:  # not bookworm-security or the like
            return address
    raise FileNotFoundError("apt knows no mirror of Debian's archive")
