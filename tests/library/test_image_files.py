"""Image files are read as a viewer shows them, and folders as a file manager does."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from vkq._files.image import read_image
from vkq._models.data.images import image_files, images_and_text

GREY = np.arange(256, dtype=np.uint8).reshape(16, 16)
DEEP = GREY.astype(np.uint16) * 257


def read_back(image, path, **settings):
    image.save(path, **settings)
    return np.asarray(read_image(path))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("16_bits.png", DEEP),
        ("16_bits.tif", DEEP),
        ("big_endian.tif", DEEP.astype(">u2")),
        ("16_bits.pgm", DEEP),
        ("32_bits.tif", DEEP.astype(np.int32)),
        ("up_to_1.tif", GREY.astype(np.float32) / 255),
        ("up_to_255.tif", GREY.astype(np.float32)),
    ],
)
def test_deep_grey_keeps_its_shades(name, values, tmp_path):
    assert np.array_equal(
        read_back(Image.fromarray(values), tmp_path / name), np.dstack([GREY] * 3)
    )


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "LA", "CMYK"])
def test_every_mode_of_8_bits(mode, tmp_path):
    ink = np.where(GREY > 99, 255, 0).astype(np.uint8)
    found = read_back(Image.fromarray(ink).convert(mode), tmp_path / "a.tif")
    assert np.array_equal(found, np.dstack([ink] * 3))


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_ink_on_transparency_lies_on_white(mode, tmp_path):
    image = Image.new(mode, (16, 16))
    image.putalpha(Image.fromarray(GREY))
    assert np.array_equal(read_back(image, tmp_path / "a.png"), np.dstack([255 - GREY] * 3))


@pytest.mark.parametrize(("name", "values"), [("a.gif", GREY), ("a.png", GREY), ("b.png", DEEP)])
def test_a_transparent_colour_is_white(name, values, tmp_path):
    found = read_back(Image.fromarray(values), tmp_path / name, transparency=0)
    assert np.array_equal(found[..., 0], np.where(GREY == 0, 255, GREY))


def test_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # a quarter turn clockwise
    found = read_back(Image.fromarray(GREY), tmp_path / "a.png", exif=exif)
    assert np.array_equal(found[..., 0], np.rot90(GREY, -1))


def test_an_image_that_cannot_be_shown_is_named(tmp_path):
    Image.fromarray(GREY.astype(np.float32) - 1000).save(tmp_path / "depth.tif")
    Image.effect_noise((64, 64), 99).save(tmp_path / "cut.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "cut.png").read_bytes()[:2000])
    for name, cause in {"depth.tif": "unclear which is white", "cut.png": "truncated"}.items():
        with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
            read_image(tmp_path / name)


def test_a_folder_follows_links_and_leaves_out_what_is_hidden(tmp_path):
    photos = tmp_path / ".library" / "photos"
    for name in ["A.JPG", "._A.JPG", ".thumbnails/a.png", "@eaDir/a.png", "../more/b.png"]:
        (photos / name).parent.mkdir(parents=True, exist_ok=True)
        (photos / name).touch()
    (photos / "linked").symlink_to("../more")
    (photos / "linked" / "loop").symlink_to(photos)
    (photos / "captions.txt").write_text("a boat")
    expected = [photos / "A.JPG", photos / "linked" / "b.png"]
    assert image_files([photos]) == expected
    assert images_and_text([photos]) == (expected, "a boat")
