"""Decodes an audio file with FFmpeg, a frame at a time."""

import mmap
import re
from collections.abc import Iterator
from itertools import accumulate, chain, groupby, pairwise
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from vkq._files.folders import check_readable

_MOST_HOURS = 4

# How recordings begin. Where such files are joined, FFmpeg drops sound in silence or fails at a
# change of rate, so it is given each recording alone.
_RECORDING_START = re.compile(
    rb"RIFF.{4}WAVE|FORM.{4}AIF[FC]|\x00\x00\x00.ftyp"
    rb"|OggS\x00\x02.{20}\x01.(\x01vorbis|OpusHead|\x7fFLAC.{8})"
    rb"|fLaC[\x00\x80]\x00\x00\x22",
    re.DOTALL,
)
_MP3_TAG = re.compile(rb"ID3[\x02-\x04]\x00|APETAGEX")
_MOST_STRAY_BYTES = 4096  # in an MP3: a frame or two, as where a stream was cut


def read_audio(path: Path, rate: int) -> NDArray[np.float32]:
    """Returns all of a file's samples at that rate, as the mean of its channels."""
    check_readable(path)
    if path.suffix.lower() == ".raw":
        raise ValueError(f"{path}: raw samples do not say their rate; save them as WAV")
    data = bytearray()  # it grows in place, where joining arrays would need the memory twice
    try:
        _check_length(path)
        for piece in _resampled(_frames(path), rate):
            data += piece.tobytes()
    except av.FFmpegError as error:
        raise ValueError(f"{path}: cannot be read as sound: {error.strerror}") from error
    samples = np.frombuffer(data, np.float32)
    if len(samples) == 0 or not np.isfinite(samples).all():
        raise ValueError(f"{path}: has no samples, or some that are not finite")
    return samples


def _check_length(path: Path) -> None:
    """Adds up the packets' durations, which needs no decoding. A header's total may be wrong."""
    # FFmpeg may give the last packet of Vorbis a negative duration, wrapped to 32 unsigned bits.
    packets = (each for each in _packets(path) if each.duration and each.duration < 2**31)
    durations = ((each.duration or 0) * float(each.time_base or 0) for each in packets)
    if any(seconds > _MOST_HOURS * 3600 for seconds in accumulate(durations)):
        raise ValueError(f"{path}: is longer than {_MOST_HOURS} hours")


def _recording_offsets(path: Path) -> list[int]:
    """Returns the byte at which each of the file's recordings starts."""
    with path.open("rb") as file:
        if not _RECORDING_START.match(file.read(64)):
            return [0]
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return [each.start() for each in _RECORDING_START.finditer(content)]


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
            is_harmless = packet.size <= _MOST_STRAY_BYTES or _MP3_TAG.search(bytes(packet))
            if not (packet.stream.container.format.name == "mp3" and is_harmless):
                raise


def _resampled(frames: Iterator[av.AudioFrame], rate: int) -> Iterator[NDArray[np.float32]]:
    # Joined recordings may differ in rate and channels, and a resampler takes only one of each.
    for _, alike in groupby(frames, lambda f: (f.sample_rate, f.layout.name, f.format.name)):
        resampler = av.AudioResampler("flt", rate=rate)
        for frame in chain(alike, [None]):  # None flushes it
            for each in resampler.resample(frame):
                yield each.to_ndarray().reshape(each.samples, -1).mean(1, np.float32)
