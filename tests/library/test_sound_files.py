"""Sound files are heard whole. libsndfile writes them here, and FFmpeg reads them."""

import io
import tracemalloc

import av
import numpy as np
import pytest
import soundfile

from vkq._files.audio import read_audio

RATE = 16000


def tone(rate=RATE, pitch=440):
    """Returns a second of it."""
    return 0.5 * np.sin(2 * np.pi * pitch * np.arange(rate) / rate)


def encoded(kind, subtype=None, rate=RATE, channels=1, pitch=440):
    file = io.BytesIO()
    soundfile.write(file, np.stack([tone(rate, pitch)] * channels, 1), rate, subtype, format=kind)
    return file.getvalue()


@pytest.fixture
def heard(tmp_path):
    def read(data, name="sound"):
        (tmp_path / name).write_bytes(data)
        return read_audio(tmp_path / name, RATE)

    return read


@pytest.mark.parametrize(
    ("rate", "channels", "subtype"),
    [(8000, 1, "PCM_16"), (44100, 2, "PCM_24"), (48000, 6, "FLOAT"), (22050, 2, "PCM_U8")],
)
def test_sound_at_any_rate_gives_the_same_samples(rate, channels, subtype, heard):
    assert np.abs(heard(encoded("WAV", subtype, rate, channels)) - tone())[200:-200].max() < 0.02


@pytest.mark.parametrize("second", [{}, {"rate": 48000, "channels": 2}])
@pytest.mark.parametrize("kind", ["MP3", "OGG VORBIS", "OGG OPUS", "FLAC", "WAV", "AIFF"])
def test_joined_files_are_all_heard(kind, second, heard):
    samples = heard(encoded(*kind.split()) + encoded(*kind.split(), pitch=880, **second))
    padding = 0.15 if kind == "MP3" else 0.02  # the encoder's, which only a first header tells of
    assert len(samples) / RATE == pytest.approx(2, abs=padding)
    pitches = [np.abs(np.fft.rfft(each)).argmax() for each in (samples[:RATE], samples[-RATE:])]
    assert pitches == [440, 880]


def m4a():
    file = io.BytesIO()
    with av.open(file, "w", format="ipod") as output:
        sound = output.add_stream("aac", rate=48000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.float32([tone(48000)]), "fltp", "mono")
        frame.sample_rate = 48000
        output.mux([*sound.encode(frame), *sound.encode()])
    return file.getvalue()


def test_joined_files_of_several_kinds_are_all_heard(heard):
    files = m4a(), encoded("WAV"), encoded("OGG"), encoded("FLAC")
    assert len(heard(b"".join(2 * files))) / RATE == pytest.approx(8, abs=0.1)


def test_an_mp3_with_a_hole_is_refused(heard):
    data = bytearray(10 * encoded("MP3"))
    data[5000:15000] = bytes(10000)
    with pytest.raises(ValueError, match="sound: cannot be read"):
        heard(data)


def test_tags_between_joined_mp3s(heard):
    tagged = b"ID3\3\0\0\0\0\x08\0" + bytes(1024) + encoded("MP3") + b"TAG" + bytes(125)
    assert len(heard(2 * tagged)) / RATE == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize(
    ("kind", "fields", "filler"), [("WAV", [4, 40], 0), ("WAV", [4, 40], 255), ("FLAC", [22], 0)]
)
def test_a_header_that_gives_no_length(kind, fields, filler, heard):
    """A recorder that writes to a pipe cannot go back to fill it in."""
    data = bytearray(encoded(kind))
    for offset in fields:
        data[offset : offset + 4] = [filler] * 4
    assert np.abs(heard(data) - tone()).max() < 1e-4


def test_memory_holds_only_the_result(tmp_path):
    soundfile.write(tmp_path / "long.wav", np.zeros((60 * 48000, 2), np.int16), 48000)
    tracemalloc.start()
    samples = read_audio(tmp_path / "long.wav", RATE)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(samples) == 60 * RATE
    assert peak < 2 * samples.nbytes  # the file's own samples, as floats, are 6 times as large


def test_what_cannot_be_heard_is_named(heard):
    def silence(seconds):
        file = io.BytesIO()
        soundfile.write(file, np.zeros(10 * seconds), 10, format="WAV")
        return file.getvalue()

    cases = {
        "text.wav": (b"no sound", "cannot be read"),
        "cut.flac": (encoded("FLAC")[:-3000], "cannot be read"),
        "empty.wav": (silence(0), "has no samples"),
        "long.wav": (silence(4 * 3600 + 1), "longer than 4 hours"),
        "bare.raw": (bytes(100), "their rate"),
    }
    for name, (data, cause) in cases.items():
        with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
            heard(data, name)
