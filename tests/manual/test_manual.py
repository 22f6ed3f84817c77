"""The manual's Python runs, its links lead somewhere, and its generated pages are current."""

import math
import re
import runpy
import sys

import pytest
import soundfile
import torch
import transformers
from PIL import Image

from support.transformers import byte_tokenizer, text_decoder, writing_letters
from tools.api_reference import PAGE, api_reference
from tools.families import FAMILIES
from tools.workspace import ROOT
from vkq._models.data.audio import synthetic_speech
from vkq._models.data.samples import PHOTOS
from vkq.backend.target.settings import Settings

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*/*.md"))]


def blocks_in(page):
    """Yields each with its line numbers, for a traceback."""
    text = page.read_text()
    for block in re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        yield "\n" * text.count("\n", 0, block.start(1)) + block[1]


@pytest.fixture(scope="module")
def tiny_models(tmp_path_factory):
    """A folder of the same name wins over the Hub, so these stand for the real models."""
    folder = tmp_path_factory.mktemp("manual")
    images = transformers.ViTImageProcessor(size=32)
    models = {
        "Llama": [writing_letters(text_decoder(max_position_embeddings=2048)), byte_tokenizer()],
        "BERT": [FAMILIES["BERT"].tiny(), byte_tokenizer()],
        "ResNet": [FAMILIES["ResNet"].tiny(depths=[1], hidden_sizes=[16]), images],
        "ViT": [FAMILIES["ViT"].tiny(), images],
        "Whisper": [FAMILIES["Whisper"].tiny(), byte_tokenizer()],
        "T5": [FAMILIES["T5"].tiny(), byte_tokenizer()],
    }
    for family, parts in models.items():
        for each in parts:
            each.save_pretrained(folder / FAMILIES[family].checkpoint)
    (folder / "photo.jpg").write_bytes(PHOTOS[0].read_bytes())
    soundfile.write(folder / "speech.wav", synthetic_speech(8000, 16000), 16000)
    return folder


@pytest.fixture
def workplace(tiny_models, tmp_path, monkeypatch):
    for each in tiny_models.iterdir():
        (tmp_path / each.name).symlink_to(each)
    monkeypatch.chdir(tmp_path)
    # Other GPUs' kernels would only take time here.
    parse = Settings.parse
    monkeypatch.setattr(Settings, "parse", lambda precision, _: parse(precision, ["software"]))


def run_page(page):
    names = {"__name__": "__main__"}
    for block in blocks_in(page):
        exec(compile(block, page, "exec"), names)


@pytest.mark.usefixtures("workplace")
@pytest.mark.parametrize(
    "page",
    [each for each in PAGES if any(blocks_in(each)) and each.stem != "tutorial"],
    ids=lambda page: page.stem,
)
def test_the_python_of_a_page_runs(page):
    if page == PAGE:  # its examples use the tutorial's files
        run_page(ROOT / "docs/start/tutorial.md")
    run_page(page)


@pytest.mark.usefixtures("workplace")
@pytest.mark.parametrize(
    ("example", "lines"),
    [("chat", 2), ("classify_resnet50", 5), ("classify_vit", 2), ("semantic_search", 5)],
)
def test_an_example_runs(example, lines, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [example, *(["hello", "again"] * (example == "chat"))])
    runpy.run_module(f"examples.{example}", run_name="__main__")
    assert len(capsys.readouterr().out.splitlines()) >= lines


@pytest.mark.usefixtures("workplace")
def test_the_camera_example_finds_the_shapes_that_it_drew():
    found = runpy.run_module("examples.camera", run_name="__main__")
    assert not found["program"].executorch_program.execution_plan[0].operators
    expected = torch.tensor([box for box, _ in found["shapes"]]).float()
    boxes, classes = found["boxes"][: len(expected)], found["classes"][: len(expected)]
    distances, nearest = torch.cdist(expected, boxes, p=math.inf).min(1)
    assert distances.max() < 25  # pixels, of 640
    assert classes[nearest].tolist() == [kind for _, kind in found["shapes"]]
    assert (found["scores"] > 0).sum() == len(expected)
    assert Image.open("out/boxes.png").size == (640, 480)


def anchors_of(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_each_link_leads_somewhere():
    broken, linked = [], set()
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = (page.parent / path).resolve() if path else page
            linked |= {target} if page.name == "README.md" else set()
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
    assert set(PAGES[1:]) <= linked


def test_the_api_reference_is_that_of_the_docstrings():
    assert PAGE.read_text() == api_reference(), "run python -m tools.api_reference"
