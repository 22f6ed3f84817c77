"""Cross-compiles vkq-run, and runs .pte files under qemu on arm64 SwiftShader."""

import shutil
import sys

import pytest

from support.golden import assert_first_answer
from support.programs import run_command
from tools.workspace import HOME, ROOT, run

# Compiling a kernel under emulation takes seconds, so this is a part of the bundle.
CASES = "per_tensor_ties|embedding$|convolution_int8|norms"


@pytest.fixture(scope="module")
def emulated():
    """Debian's arm64 packages, fetched with a package index of our own and unpacked."""
    folder = HOME / "aarch64" / "debian"
    root = folder / "root"
    if not root.exists():
        (folder / "lists" / "partial").mkdir(parents=True, exist_ok=True)
        settings = ["APT::Architecture=arm64", "APT::Architectures=arm64", f"Dir::Cache={folder}"]
        settings += [f"Dir::State::Lists={folder}/lists", "Dir::State::status=/dev/null"]
        apt = ["apt-get", "-qq", *(f"-o{setting}" for setting in settings)]
        run(*apt, "update")
        run(*apt, "download", "chromium-common", "libvulkan1", cwd=folder)
        for package in folder.glob("*.deb"):
            run("dpkg-deb", "--extract", package, folder / "partial")
        (folder / "partial").rename(root)
    assert shutil.which("qemu-aarch64"), "install qemu-user"
    return {
        # The default processor has pointer authentication, which is slow to emulate.
        "VKQ_EMULATOR": "qemu-aarch64 -cpu cortex-a72 -L /usr/aarch64-linux-gnu",
        "VK_DRIVER_FILES": str(root / "usr/lib/chromium/vk_swiftshader_icd.json"),
        "VK_INSTANCE_LAYERS": "",
        "LD_LIBRARY_PATH": str(root / "usr/lib/aarch64-linux-gnu"),
    }


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm")
    options = ["--arch=aarch64", f"--cases={CASES}", f"--out={folder}"]
    run(sys.executable, "-m", "tools.bundle", *options)
    run("tar", "xf", "vkq-self-test-aarch64.tar.gz", cwd=folder)
    return folder / "vkq-self-test-aarch64"


def test_the_self_test_passes(bundle, emulated):
    done = run_command(bundle / "self-test", "default", **emulated)
    assert done.returncode == 0, done.stdout
    assert "SwiftShader" in done.stdout
    assert "4 passed, 0 failed" in done.stdout


@pytest.mark.parametrize("name", ["v1_conversions", "v1_state", "v2_state"])
def test_a_golden_program(bundle, emulated, name, tmp_path):
    runner = [*emulated["VKQ_EMULATOR"].split(), bundle / "bin" / "vkq-run"]
    assert_first_answer(runner, ROOT / "tests" / "golden" / f"{name}.pte", tmp_path, **emulated)
