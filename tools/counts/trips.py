"""The hot loops of vkq's kernels, with trip counts from a dispatch's constants and parameters."""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import TypeAlias

from tools.counts.machine_code import Trips

# By their names in the GLSL. Even a scalar is a list of words.
Arguments: TypeAlias = Mapping[str, Sequence[int]]


def loops_of(kernel: str, arguments: Arguments) -> list[Trips]:
    if kernel.startswith("matmul"):
        return _register_tiles(kernel, arguments)
    if kernel.startswith(("shared_matmul", "cooperative_matmul")):
        return _slabs(arguments)
    if kernel == "attention":
        return _attention(arguments)
    if kernel == "merge_splits":
        return [
            Trips(
                arguments["columns"][0] / 4 / arguments["TEAM"][0], [Trips(arguments["splits"][0])]
            )
        ]
    raise KeyError(f"the loops of the kernel {kernel} are not described")


def _passes(arguments: Arguments) -> int:
    return arguments["CHUNK_PACKETS"][0] // arguments["UNROLLED_PACKETS"][0]


def _for_each_tap(arguments: Arguments, loop: Trips) -> list[Trips]:
    return [Trips(arguments["taps"][2], [loop]) if arguments["WINDOWED"][0] else loop]


def _register_tiles(kernel: str, arguments: Arguments) -> list[Trips]:
    passes = [Trips(_passes(arguments))] if _passes(arguments) > 1 else []
    loops = _for_each_tap(
        arguments, Trips(arguments["chunks"][0] / arguments["SPLIT_K"][0], passes)
    )
    after_an_overflow = Trips(0)
    return [*loops, after_an_overflow] if "half" in kernel else loops


def _slabs(arguments: Arguments) -> list[Trips]:
    return _for_each_tap(arguments, Trips(arguments["chunks"][0] * _passes(arguments)))


def _attention(arguments: Arguments) -> list[Trips]:
    """With a mask that hides nothing."""
    team, keys, splits = (arguments[name][0] for name in ("TEAM", "KEYS", "splits"))
    own_keys = arguments["key_count"][0] / splits
    tiles = ceil(own_keys / (team * keys))
    scoring = Trips(arguments["KEY_QUADS"][0] / arguments["UNROLLED_QUADS"][0])
    lanes = arguments["VALUE_LANES"][0]
    keys_in_a_pass = team // lanes * min(lanes * keys, 4)
    return [Trips(tiles, [scoring, Trips(own_keys / tiles / keys_in_a_pass)])]
