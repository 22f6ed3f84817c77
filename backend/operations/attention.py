"""Scaled dot-product attention."""

from collections.abc import Iterator
from dataclasses import dataclass

from vkq.backend.ir.operation import Operation
from vkq.backend.ir.sizes import Shape, Size
from vkq.backend.ir.terms import Term, arguments_of, call, checked
from vkq.backend.ir.values import Value
from vkq.backend.operations.assembly import Index
from vkq.backend.operations.normalize import RowQuantization
from vkq.backend.operations.pointwise import Pointwise

MAX_VALUE_WIDTH = 256  # a thread of the smallest team then keeps 32 quads of sums
LARGEST_HALF = 65_504.0
CACHE_OVERFLOW = (
    "a key or a value lies beyond the range of its fp16 cache. Load the program again to go on, "
    'or export it with kv_cache="fp32"'
)


def with_half_check(term: Term) -> Term:
    """Returns the same values, and fails the call if one does not fit in an fp16 cache."""
    overflows = call("lt", LARGEST_HALF, call("abs", term))
    return checked(term, call("xor", overflows, 1), CACHE_OVERFLOW, is_fatal=True)


def before_half_check(term: Term) -> Term | None:
    """Returns x, if the term is `with_half_check(x)`."""
    arguments = arguments_of(term, "check")
    return arguments[0] if arguments and term == with_half_check(arguments[0]) else None


@dataclass(frozen=True)
class Attention(Operation):
    """softmax(query @ key.T * scale + mask) @ value

    Views are [batch, heads, tokens, width]. Keys and values may have fewer heads. If they are
    bytes, they are the codes of packed rows, whose scales and offsets follow them.
    """

    query: Value
    key: Value
    value: Value
    mask: Value | None  # [batch, heads, tokens, keys]: bool, or added to the scores
    horizon: Size | None  # token t sees no key from t + horizon on
    scale: float
    key_count: Size | None = None  # if only the first keys count

    def shapes_that_agree(self, *results: Value) -> Iterator[tuple[Shape, Shape]]:
        yield self.key.shape[:3], self.value.shape[:3]
        yield results[0].shape, (*self.query.shape[:3], self.value.shape[3])


@dataclass(frozen=True)
class Append:
    """A new token's key and value, which go into the caches, as [batch, heads, 1, width]."""

    key: Value
    value: Value
    position: Index | Size  # in the caches; an index has one for each batch
    # The cosines and sines that rotate the key and the query, as [batch, width], or nothing.
    rotation: tuple[Value, ...] = ()
    # Of an RMS norm of each head before that: the query's weights, and then the key's.
    norm_weights: Value | None = None
    norm_eps: float = 0.0
    checks_range: bool = False  # of the key and the value, as `with_half_check` does


@dataclass(frozen=True)
class AppendPositions(Pointwise):
    """The term's positions, or -1 if the call has failed by then. Nothing is appended at -1."""


@dataclass(frozen=True)
class TokenAttention(Operation):
    """Attention for one token, with the work around it.

    With a quantization, its results are those of a Normalize that quantizes the token's heads.
    """

    attention: Attention
    append: Append | None = None
    quantization: RowQuantization | None = None


@dataclass(frozen=True)
class MaskRanges(Operation):
    """[rows, 2]: for each row, the first key that the mask shows and the one after the last."""

    mask: Value  # [rows, keys]
    hiding_gap: float  # a bias that lies more than this below its row's largest hides a key
