"""Decodes a sound file with FFmpeg, a frame at a time."""

import re
from collections.abc import Iterator
from itertools import accumulate, chain, groupby, pairwise
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from vkq_cli.output import CommandError

_MOST_HOURS = 4

# How WAV, FLAC and Ogg recordings begin. Where such files are joined, FFmpeg drops sound in silence
# or fails at a change of rate, so it is given each recording alone.
_RECORDING_STARTS = (
    re.compile(rb"RIFF.{4}WAVE", re.DOTALL),
    re.compile(rb"fLaC[\x00\x80]\x00\x00\x22"),
    re.compile(rb"OggS\x00\x02.{20}\x01.(\x01vorbis|OpusHead|\x7fFLAC)", re.DOTALL),
)
_START_BYTES = 64  # enough for any of those patterns
_BLOCK_BYTES = 1 << 20


def decode_sound(path: Path, rate: int) -> NDArray[np.float32]:
    """Returns all of a file's sound at that rate, as the mean of its channels."""
    data = bytearray()  # it grows in place, where joining arrays would need the memory twice
    try:
        _check_length(path)
        for piece in _resampled(_frames(path), rate):
            data += piece.tobytes()
    except av.FFmpegError as error:
        raise CommandError(f"{path}: cannot be read as sound: {error.strerror}") from error
    return np.frombuffer(data, np.float32)


def _check_length(path: Path) -> None:
    """Adds up the packets' durations, which needs no decoding. A header's total may be wrong."""
    # FFmpeg may give the last packet of Vorbis a negative duration, wrapped to 32 unsigned bits.
    packets = (each for each in _packets(path) if each.duration and each.duration < 2**31)
    durations = ((each.duration or 0) * float(each.time_base or 0) for each in packets)
    if any(seconds > _MOST_HOURS * 3600 for seconds in accumulate(durations)):
        raise CommandError(f"{path}: is longer than {_MOST_HOURS} hours")


def _recording_offsets(path: Path) -> list[int]:
    """Returns the byte at which each of the file's recordings starts."""
    offsets = {0}
    with path.open("rb") as file:
        head = file.read(_START_BYTES)
        for pattern in (each for each in _RECORDING_STARTS if each.match(head)):
            for block_start in range(0, path.stat().st_size, _BLOCK_BYTES):
                file.seek(block_start)
                block = file.read(_BLOCK_BYTES + _START_BYTES)
                offsets |= {block_start + each.start() for each in pattern.finditer(block)}
    return sorted(offsets)


def _packets(path: Path) -> Iterator["av.Packet[av.AudioStream]"]:
    """Yields the packets of each recording's first audio stream."""
    options = {"protocol_whitelist": "subfile,file"}  # a playlist may name network addresses
    for start, end in pairwise([*_recording_offsets(path), path.stat().st_size]):
        url = f"subfile,,start,{start},end,{end},,:file:{path}"
        with av.open(url, options=options, metadata_errors="ignore") as file:
            for stream in file.streams.audio[:1]:
                stream.codec_context.options = {"err_detect": "crccheck+explode"}
                yield from file.demux(stream)


def _frames(path: Path) -> Iterator[av.AudioFrame]:
    for packet in _packets(path):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            if packet.stream.container.format.name != "mp3":  # where tags lie between the frames
                raise


def _resampled(frames: Iterator[av.AudioFrame], rate: int) -> Iterator[NDArray[np.float32]]:
    # Joined recordings may differ in rate and channels, and a resampler takes only one of each.
    for _, alike in groupby(frames, lambda f: (f.sample_rate, f.layout.name, f.format.name)):
        resampler = av.AudioResampler("flt", rate=rate)
        for frame in chain(alike, [None]):  # None flushes it
            for each in resampler.resample(frame):
                yield each.to_ndarray().reshape(each.samples, -1).mean(1, np.float32)
