"""The standalone runtime, and programs that are built on it outside the checkout."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from executorch.exir import to_edge
from PIL import Image
from torch import nn

import vkq
from support.golden import PROGRAMS, assert_first_answer
from support.programs import export, run_command
from support.transformers import byte_tokenizer, text_decoder
from tools.workspace import ROOT, TOOLCHAIN, run
from vkq._models.data.samples import PHOTOS

LIBRARY = ROOT / "android" / "src" / "main" / "java"
LIBRARY_SOURCES = sorted(LIBRARY.rglob("*.java"))
TEST_SOURCES = sorted(Path(__file__).with_name("java").rglob("*.java"))


def test_the_library_is_small_and_needs_only_the_systems_own(prefix):
    assert (prefix / "lib/libvkq.so").stat().st_size < 700_000
    for binary in ("lib/libvkq.so", "bin/vkq-run"):
        section = run_command("readelf", "--dynamic", prefix / binary).stdout
        needed = set(re.findall(r"NEEDED.*\[([\w+]+)", section))
        assert {"libc"} <= needed <= {"libstdc++", "libm", "libgcc_s", "libc", "ld"}


def test_the_build_type_of_an_android_release_is_built_for_size_too(tmp_path):
    settings = ["-DCMAKE_BUILD_TYPE=RelWithDebInfo", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    settings += [
        "-DVKQ_STANDALONE=ON",
        "-DVKQ_BUILD_RUNNER=OFF",
        f"-DCMAKE_PREFIX_PATH={TOOLCHAIN}",
    ]
    run("cmake", "-S", ROOT, "-B", tmp_path, "-GNinja", *settings)
    commands = json.loads((tmp_path / "compile_commands.json").read_text())
    assert {re.findall(r" -O(\w)", each["command"])[-1] for each in commands} == {"s", "3"}


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_a_golden_program(prefix, path, tmp_path):
    assert_first_answer([prefix / "bin/vkq-run"], path, tmp_path)


def test_any_other_file_is_refused_with_its_operator(prefix, tmp_path):
    to_edge(export(lambda x: -x, [torch.zeros(2)])).to_executorch().save(str(tmp_path / "cpu.pte"))
    done = run_command(prefix / "bin/vkq-run", tmp_path / "cpu.pte", "--fill-inputs")
    assert done.returncode == 2
    assert "'forward' needs ExecuTorch: it runs the operator aten::neg.out" in done.stderr


def copy_from_the_manual(language, path):
    page = (ROOT / "docs/guides/apps.md").read_text()
    path.write_text(re.search(rf"(?ms)^```{language}\n(.*?)^```", page)[1])


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    """A folder with model.pte, and eager's logits for the first photograph."""
    folder = tmp_path_factory.mktemp("app")
    layers = nn.Conv2d(3, 8, 8, 8), nn.ReLU(), nn.AvgPool2d(7), nn.Flatten(), nn.Linear(128, 10)
    model = nn.Sequential(*layers).requires_grad_(False)
    pixels = torch.from_numpy(np.array(Image.open(PHOTOS[0]).convert("RGB"))).permute(2, 0, 1)
    side = min(pixels.shape[1:])
    rows, columns = ((n - side) // 2 + torch.arange(224) * side // 224 for n in pixels.shape[1:])
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    image = ((pixels[:, rows][:, :, columns] / 255 - mean) / deviation)[None].contiguous()
    vkq.export(model, (image,)).save(str(folder / "model.pte"))
    return folder, model(image)[0]


def assert_names_the_class(done, logits):
    assert done.returncode == 0, done.stderr
    best, logit = re.fullmatch(r"class (\d+), logit (\S+)\n", done.stdout).groups()
    # JPEG decoders differ by a step in some pixels.
    assert int(best) == logits.argmax()
    assert float(logit) == pytest.approx(logits.max().item(), abs=5e-3)


def test_the_manuals_c_program(prefix, classifier):
    folder, logits = classifier
    copy_from_the_manual("c", folder / "classify.c")
    copy_from_the_manual("cmake", folder / "CMakeLists.txt")
    settings = f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_C_FLAGS=-std=c99 -Wall -Wpedantic -Werror"
    run("cmake", "-B", "build", "-GNinja", *settings, cwd=folder)
    run("cmake", "--build", "build", cwd=folder)
    program = folder / "build/classify"
    assert_names_the_class(run_command(program, folder / "model.pte", PHOTOS[0]), logits)
    assert "it is not a .pte file" in run_command(program, PHOTOS[0], PHOTOS[0]).stderr


@pytest.fixture(scope="module")
def java(prefix, classifier):
    """The command that starts a class. Android 8, the oldest for vkq, has Java 8's library."""
    folder, _ = classifier
    copy_from_the_manual("java", folder / "Classify.java")
    sources = [*LIBRARY_SOURCES, *TEST_SOURCES, folder / "Classify.java"]
    run("javac", "--release", "8", "-Xlint:all,-options", "-Werror", "-d", folder, *sources)
    return ["java", "-Xcheck:jni", "-ea", f"-Djava.library.path={prefix}/lib", "-cp", str(folder)]


def test_the_manuals_java_program(java, classifier):
    folder, logits = classifier
    assert_names_the_class(run_command(*java, "Classify", folder / "model.pte", PHOTOS[0]), logits)


def test_the_manuals_javac_command_gives_a_program_that_reports_failures(prefix, tmp_path):
    copy_from_the_manual("java", tmp_path / "Classify.java")
    run("javac", "-d", "classes", "-sourcepath", LIBRARY, "Classify.java", cwd=tmp_path)
    java = ["java", "-cp", tmp_path / "classes", f"-Djava.library.path={prefix}/lib"]
    done = run_command(*java, "Classify", PHOTOS[0], PHOTOS[0])
    assert "org.vkq.VkqException: it is not a .pte file" in done.stderr


def test_java_decodes_from_an_asset_and_saves_the_conversation(java, tmp_path):
    model, prompt = text_decoder(), [5, 80, 200]
    model.save_pretrained(tmp_path / "model")
    byte_tokenizer().save_pretrained(tmp_path / "model")
    shape = {"max_tokens": 4, "context": 16, "kv_cache": "fp32", "gpus": ["software"]}
    vkq.export_pretrained(tmp_path / "model", scheme="float", **shape).save(tmp_path / "m.pte")
    expected = model.generate(torch.tensor([prompt]), max_new_tokens=4, eos_token_id=None)

    pte = (tmp_path / "m.pte").read_bytes()
    (tmp_path / "app.apk").write_bytes(bytes(1001) + pte + bytes(7))
    with (tmp_path / "app.apk").open("rb") as apk:
        words = [*java, "Decode", *map(str, [apk.fileno(), 1001, len(pte), *prompt])]
        env = os.environ | {"VK_KHRONOS_VALIDATION_LOG_FILENAME": "stdout"}
        done = subprocess.run(words, env=env, pass_fds=[apk.fileno()], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert done.stdout.decode().splitlines() == [str(expected[0, 3:].tolist())] * 3
