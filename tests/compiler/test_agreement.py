"""What Python, GLSL and the schema each spell out must agree."""

import re
from pathlib import Path

import pytest

from tools.spirv_numbers import generated_files
from vkq.backend.codegen import linker
from vkq.backend.emission.families.pointwise import Access, AfterFault, Indexing
from vkq.backend.ir.formats import Kind
from vkq.backend.operations.choose import Formula
from vkq.backend.operations.conversion import Rounding
from vkq.backend.operations.distances import Metric
from vkq.backend.operations.lookup import BagMode, Layout
from vkq.backend.operations.normalize import Norm
from vkq.backend.operations.qparams import QParamSource
from vkq.backend.operations.reduce import Reduction
from vkq.backend.operations.window import Mode
from vkq.backend.target.features import DeviceClass, Feature
from vkq.backend.target.tiles import Unpacking
from vkq.backend.target.tuning import TUNINGS
from vkq.backend.weights.matrix import PANEL

ROOT = Path(__file__).parents[2]


def constants(shader):
    text = (ROOT / "shaders" / shader).read_text()
    found = re.findall(r"^const uint (?:KIND_)?(\w+) = (\d+);", text, re.MULTILINE)
    return {name: int(value) for name, value in found}


@pytest.mark.parametrize(
    ("enum", "shader"),
    [
        (Access, "general/pointwise.comp"),
        (AfterFault, "general/pointwise.comp"),
        (Indexing, "general/pointwise.comp"),
        (Metric, "general/distances.comp"),
        (Kind, "include/formats.glsl"),
        (Formula, "include/ranges.glsl"),
        (Rounding, "quantization/quantize.comp"),
        (QParamSource, "quantization/qparams.glsl"),
        (BagMode, "tables/embedding_bag.comp"),
        (Layout, "tables/table.glsl"),
        (Norm, "general/normalize.comp"),
        (Reduction, "general/reduce.comp"),
        (Reduction, "include/combine.glsl"),
        (Unpacking, "matmul/weights.glsl"),
        (Mode, "general/window.comp"),
    ],
)
def test_enums(enum, shader):
    assert {member.name: member.value for member in enum}.items() <= constants(shader).items()


def test_layouts():
    assert constants("include/panels.glsl")["PANEL"] == PANEL
    assert constants("tables/lookup.comp")["LITERAL"] == QParamSource.LITERAL
    assert constants("tables/lookup.comp")["PER_BLOCK"] == QParamSource.PER_BLOCK
    sources = "".join(path.read_text() for path in (ROOT / "shaders").glob("*/*"))
    assert set(re.findall(r"uvec4 literals\[(\d+)\]", sources)) == {str(linker.MAX_LITERALS // 4)}


@pytest.mark.parametrize("tuning", TUNINGS, ids=lambda t: t.name)
def test_tiles_fit_the_shaders_arrays(tuning):
    assert tuning.depthwise_pixels <= constants("general/window.comp")["MAX_PIXELS"]


def schema_enum(name):
    schema = (ROOT / "backend/serialization/plan.fbs").read_text()
    return re.findall(r"\w+", re.search(rf"enum {name} [^{{]*{{([^}}]*)}}", schema)[1])


def test_the_numbers_of_spirv_are_those_of_khronos():
    for path, content in generated_files().items():
        assert path.read_text() == content, "run python -m tools.spirv_numbers"


def test_the_schema():
    assert schema_enum("DeviceClass") == [each.value for each in DeviceClass]
    bits = {name.upper(): 1 << i for i, name in enumerate(schema_enum("Feature"))}
    assert bits == {each.name.replace("_", ""): each.value for each in Feature if each}
