"""SPIR-V's integer operations, on arrays of uint32 with the shape [threads, scalars]."""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

Words: TypeAlias = npt.NDArray[np.uint32]
Operation: TypeAlias = Callable[..., Any]


def _signed(operation: Operation) -> Operation:
    return lambda *operands: operation(*(each.view(np.int32) for each in operands))


def _dividing(operation: Operation) -> Operation:
    """A thread that is not running may hold a divisor of zero."""
    return lambda a, b: operation(a, b + (b == 0))


def _extended_product(a: Any, b: Any) -> Any:
    product = a.astype(np.int64) * b
    return np.concatenate([product, product >> 32], axis=1)


def _low_bits(count: Words) -> Any:
    return ((1 << count.astype(np.int64)) - 1).astype(np.uint32)


def _inserted(base: Words, field: Words, offset: Words, count: Words) -> Any:
    mask = _low_bits(count) << offset
    return base & ~mask | field << offset & mask


_COMPARISONS = {
    "LessThan": operator.lt,
    "LessThanEqual": operator.le,
    "GreaterThan": operator.gt,
    "GreaterThanEqual": operator.ge,
}
_WITH_EITHER_SIGN: dict[str, Operation] = {
    **_COMPARISONS,
    "Min": np.minimum,
    "Max": np.maximum,
    "Clamp": np.clip,
    "Mod": _dividing(np.mod),
    "MulExtended": _extended_product,
    "Convert": np.positive,
}

# By the name of an instruction, or of a function of GLSL.std.450.
OPERATIONS: dict[str, Operation] = {
    **{f"U{name}": each for name, each in _WITH_EITHER_SIGN.items()},
    **{f"S{name}": _signed(each) for name, each in _WITH_EITHER_SIGN.items()},
    **dict.fromkeys(["Bitcast", "CopyObject", "CopyLogical"], np.positive),
    **dict.fromkeys(["IEqual", "LogicalEqual"], operator.eq),
    **dict.fromkeys(["INotEqual", "LogicalNotEqual"], operator.ne),
    **dict.fromkeys(["BitwiseAnd", "LogicalAnd"], operator.and_),
    **dict.fromkeys(["BitwiseOr", "LogicalOr"], operator.or_),
    "IAdd": operator.add,
    "ISub": operator.sub,
    "IMul": operator.mul,
    "UDiv": _dividing(operator.floordiv),
    "SDiv": _signed(_dividing(operator.truediv)),  # which the conversion to an integer truncates
    "SRem": _signed(_dividing(np.fmod)),
    "SNegate": operator.neg,
    "SAbs": _signed(np.abs),
    "SSign": _signed(np.sign),
    "Not": operator.invert,
    "BitwiseXor": operator.xor,
    "LogicalNot": np.logical_not,
    "ShiftLeftLogical": operator.lshift,
    "ShiftRightLogical": operator.rshift,
    "ShiftRightArithmetic": _signed(operator.rshift),
    "BitFieldUExtract": lambda base, offset, count: base >> offset & _low_bits(count),
    "BitFieldSExtract": _signed(lambda base, at, count: base << 32 - at - count >> 32 - count),
    "BitFieldInsert": _inserted,
    "BitCount": np.bitwise_count,
    "FindUMsb": lambda bits: np.frexp(bits)[1] - 1,
    "Any": lambda flags: flags.any(1, keepdims=True),
    "All": lambda flags: flags.all(1, keepdims=True),
    "Select": np.where,
    "CompositeConstruct": lambda *parts: side_by_side(*parts),
    "VectorExtractDynamic": lambda vector, at: (vector * _is_at(vector, at)).sum(1, keepdims=True),
    "VectorInsertDynamic": lambda vector, part, at: np.where(_is_at(vector, at), part, vector),
}


def _is_at(vector: Words, index: Words) -> Any:
    return np.arange(vector.shape[1]) == index


def side_by_side(*parts: Words) -> Words:
    """Joins values, of which those that are the same in all threads may have one row."""
    rows = max(map(len, parts))
    return np.concatenate([np.broadcast_to(each, (rows, each.shape[1])) for each in parts], axis=1)


def as_words(result: Any) -> Words:
    if result.dtype.kind == "f":
        result = result.astype(np.int64)
    words: Words = result.astype(np.uint32, copy=False)
    return words
