"""How a product kernel walks along K.

K  ->  groups (one scale each)  ->  chunks  ->  passes (unrolled)  ->  packets  ->  quads
"""

from dataclasses import dataclass
from math import gcd

from vkq.backend.codegen.dispatch import Arguments
from vkq.backend.codegen.index_map import divisor
from vkq.backend.emission.matmul_problem import MatmulProblem
from vkq.backend.ir.sizes import Size
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import has_aligned_rows
from vkq.backend.target.tiles import Arithmetic, Tile
from vkq.backend.weights.matrix import codes_per_packet

_SHORT_CHUNK = 32  # elements of K
_LONG_CHUNK = 256
_LOAD_BITS = 128


@dataclass(frozen=True)
class KLoop:
    packet_k: int
    pass_packets: int
    chunk_packets: int
    chunks: Size
    group_chunks: Size
    flushes: bool  # whether each chunk's sums are added to fp32 totals
    run_quads: int  # of the source, in one load

    @property
    def pass_k(self) -> int:
        return self.pass_packets * self.packet_k

    def arguments(self) -> Arguments:
        return {
            "UNROLLED_PACKETS": self.pass_packets,
            "CHUNK_PACKETS": self.chunk_packets,
            "CHUNK_IS_GROUP": self.group_chunks == 1,
            "FLUSHES": self.flushes,
            "RUN_QUADS": self.run_quads,
            "chunks": self.chunks,
            "group_chunks": divisor(self.group_chunks),
        }


def loop_over_k(problem: MatmulProblem, tile: Tile, sums_in_half: bool = True) -> KLoop:
    """`sums_in_half` is false for a kernel whose fp16 products have fp32 sums."""
    packet_k = codes_per_packet(problem.weight_format.bits)
    groups = problem.matrix.groups if problem.matrix else 1
    packets = problem.source.shape[-1] // packet_k
    group_packets = packets // groups

    def packets_within(k: int) -> int:
        """The most that cover no more than k, and of which a group has a whole number."""
        return gcd(group_packets if isinstance(group_packets, int) else 1, max(k // packet_k, 1))

    sums_in_half &= tile.arithmetic == Arithmetic.HALF
    scales_weights = tile.scales_weights or bool(problem.matrix and problem.matrix.rounding)
    pass_packets = packets_within(tile.unroll_k)
    if sums_in_half:
        chunk_packets = packets_within(_SHORT_CHUNK)
    elif groups == 1:
        chunk_packets = pass_packets
    else:  # split-K shares out chunks, so it needs many
        chunk_packets = packets_within(_SHORT_CHUNK if tile.split_k > 1 else _LONG_CHUNK)
    return KLoop(
        packet_k,
        pass_packets,
        chunk_packets,
        chunks=packets // chunk_packets,
        group_chunks=group_packets // chunk_packets,
        flushes=sums_in_half or (groups > 1 and not scales_weights),
        run_quads=_run_quads(problem.source, pass_packets * packet_k // 4),
    )


def _run_quads(source: Value, pass_quads: int) -> int:
    """A load takes up to 16 bytes, if every row starts at a multiple of as many."""
    quads = gcd(pass_quads, _LOAD_BITS // (4 * source.format.bits))
    while quads > 1 and not has_aligned_rows(source, 4 * quads):
        quads //= 2
    return quads
