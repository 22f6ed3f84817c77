"""Decodes a sound file with FFmpeg, a frame at a time."""

import mmap
import re
from collections.abc import Iterator
from itertools import accumulate, chain, groupby, islice, pairwise
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from vkq_cli.output import CommandError

_MOST_HOURS = 4

# How WAV, FLAC and Ogg recordings begin. Where files of one such kind are joined, FFmpeg drops
# sound in silence or fails at a change of rate, so it is given each recording alone.
_SEPARABLE_STARTS = (
    re.compile(rb"RIFF.{4}WAVE", re.DOTALL),
    re.compile(rb"fLaC[\x00\x80]\x00\x00\x22"),
    re.compile(rb"OggS\x00\x02.{20}\x01.(\x01vorbis|OpusHead|\x7fFLAC)", re.DOTALL),
)
_OTHER_STARTS = (
    re.compile(rb"ftyp(?<=\x00\x00\x00.ftyp)", re.DOTALL),  # M4A and MP4
    re.compile(rb"FORM.{4}AIF[FC]", re.DOTALL),
    re.compile(rb"caff\x00\x01\x00\x00"),
    re.compile(rb"riff\x2e\x91\xcf\x11"),  # W64
    re.compile(rb"RF64.{4}WAVE", re.DOTALL),
    re.compile(rb"\.snd\x00\x00\x00"),  # AU
    re.compile(rb"\x1a\x45\xdf\xa3.{1,8}\x42\x86", re.DOTALL),  # WebM and Matroska
    re.compile(rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11"),  # WMA
)
_MP3_TAG = re.compile(rb"ID3[\x02-\x04]\x00|APETAGEX")
_MOST_MP3_FRAME_BYTES = 2048
_JOINED = (
    "is several files joined end to end, and only the first would be heard. "
    "Give each alone, or join them with a sound editor"
)


def decode_sound(path: Path, rate: int) -> NDArray[np.float32]:
    """Returns all of a file's sound at that rate, as the mean of its channels."""
    data = bytearray()  # it grows in place, where joining arrays would need the memory twice
    if path.stat().st_size == 0:
        raise CommandError(f"{path}: cannot be read as sound: it is empty")
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
            recordings = list(_recordings(content))
            for start, end in recordings:
                _check_all_is_read(path, content, start, end)
            _check_length(path, (each for span in recordings for each in _packets(path, *span)))
            frames = (each for span in recordings for each in _frames(path, content, *span))
            for piece in _resampled(frames, rate):
                data += piece.tobytes()
    except av.FFmpegError as error:
        raise CommandError(f"{path}: cannot be read as sound: {error.strerror}") from error
    return np.frombuffer(data, np.float32)


def _check_length(path: Path, packets: Iterator["av.Packet[av.AudioStream]"]) -> None:
    """Adds up the packets' durations, which needs no decoding. A header's total may be wrong."""
    # FFmpeg may give the last packet of Vorbis a negative duration, wrapped to 32 unsigned bits.
    packets = (each for each in packets if each.duration and each.duration < 2**31)
    durations = ((each.duration or 0) * float(each.time_base or 0) for each in packets)
    if any(seconds > _MOST_HOURS * 3600 for seconds in accumulate(durations)):
        raise CommandError(f"{path}: is longer than {_MOST_HOURS} hours")


def _open(path: Path, start: int, end: int, kind: str | None = None) -> InputContainer:
    options = {"protocol_whitelist": "subfile,file"}  # a playlist may name network addresses
    url = f"subfile,,start,{start},end,{end},,:file:{path}"
    return av.open(url, "r", format=kind, options=options, metadata_errors="ignore")


def _recordings(content: mmap.mmap) -> Iterator[tuple[int, int]]:
    """Returns the bytes at which each of the file's recordings starts and ends."""
    patterns = (each for each in _SEPARABLE_STARTS if each.match(content))
    starts = {found.start() for pattern in patterns for found in pattern.finditer(content)}
    return pairwise(sorted({0, *starts, len(content)}))


def _check_all_is_read(path: Path, content: mmap.mmap, start: int, end: int) -> None:
    """Refuses a recording that has another joined to it, which FFmpeg would skip.

    To count unread bytes would not tell: the tags of a short file may be larger than its sound.
    """
    first, last = end, start
    with _open(path, start, end) as file:
        for packet in file.demux():
            if packet.size and packet.pos is not None and packet.pos >= 0:
                first = min(first, start + packet.pos)
                # FLAC's last packet takes in whatever follows it.
                size = 0 if file.format.name == "flac" else packet.size
                last = max(last, start + packet.pos + size)
        if file.format.name in ("hls", "dash", "concat"):  # a playlist's packets lie in other files
            return
    if any(each.search(content, first + 1, end) for each in _SEPARABLE_STARTS + _OTHER_STARTS):
        raise CommandError(f"{path}: {_JOINED}")
    _check_no_frames(path, last, end)


def _check_no_frames(path: Path, start: int, end: int) -> None:
    """Refuses MP3, AAC or AC-3 in the bytes after a recording. They have no header to look for."""
    if start < end and any(_decodes(path, start, end, kind) for kind in ("mp3", "aac", "ac3")):
        raise CommandError(f"{path}: {_JOINED}")


def _decodes(path: Path, start: int, end: int, kind: str) -> bool:
    """Whether these bytes are sound of that kind. A tag may look like a frame, but not like 8."""
    try:
        with _open(path, start, end, kind) as file:
            return len(list(islice(file.decode(audio=0), 8))) == 8
    except av.FFmpegError:
        return False


def _packets(path: Path, start: int, end: int) -> Iterator["av.Packet[av.AudioStream]"]:
    """Yields the packets of a recording's first audio stream."""
    with _open(path, start, end) as file:
        for stream in file.streams.audio[:1]:
            stream.codec_context.options = {"err_detect": "crccheck+explode"}
            yield from file.demux(stream)


def _frames(path: Path, content: mmap.mmap, start: int, end: int) -> Iterator[av.AudioFrame]:
    heard_to = None  # where the last whole frame of an MP3 ends
    for packet in _packets(path, start, end):
        is_mp3 = packet.stream.container.format.name == "mp3"
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            if not is_mp3:  # where tags lie between the frames
                raise
            continue
        if is_mp3 and packet.pos is not None and packet.size <= _MOST_MP3_FRAME_BYTES:
            if heard_to is not None:
                _check_mp3_gap(path, content, heard_to, start + packet.pos)
            heard_to = start + packet.pos + packet.size
    if heard_to is not None:
        _check_no_frames(path, heard_to, end)


def _check_mp3_gap(path: Path, content: mmap.mmap, start: int, end: int) -> None:
    """FFmpeg skips whatever lies between two frames, be it a tag or damaged sound."""
    if end - start > _MOST_MP3_FRAME_BYTES and not _MP3_TAG.search(content, start, end):
        raise CommandError(f"{path}: is damaged: bytes {start} to {end} are neither sound nor tags")


def _resampled(frames: Iterator[av.AudioFrame], rate: int) -> Iterator[NDArray[np.float32]]:
    # Joined recordings may differ in rate and channels, and a resampler takes only one of each.
    for _, alike in groupby(frames, lambda f: (f.sample_rate, f.layout.name, f.format.name)):
        resampler = av.AudioResampler("flt", rate=rate)
        for frame in chain(alike, [None]):  # None flushes it
            for each in resampler.resample(frame):
                yield each.to_ndarray().reshape(each.samples, -1).mean(1, np.float32)
