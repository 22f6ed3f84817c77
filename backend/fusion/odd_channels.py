"""A fast way for layers whose number of channels is no multiple of four."""

from dataclasses import replace

from vkq.backend.codegen.binding import is_large
from vkq.backend.ir.dataflow import Dataflow
from vkq.backend.ir.operation import Operation
from vkq.backend.ir.sizes import upper_bound
from vkq.backend.ir.terms import Term, substitute
from vkq.backend.ir.values import Value, empty_rows
from vkq.backend.ir.views import regroup
from vkq.backend.operations.matmul import Matmul
from vkq.backend.operations.pointwise import Pointwise
from vkq.backend.operations.window import Window


def pad_odd_channels(flow: Dataflow) -> None:
    """Lets a layer write each row padded with zeros to whole quads, as the next one wants it.

        a: int8[M, 30] = conv(x)                a: int8[M, 30]{32, 1} = conv(x)
        b = conv(a)                     ->      b = conv(a)

    Otherwise the first stores single bytes, with atomics, and a copy pads them for the second.
    Runs after elementwise fusion, which settles what each layer writes.
    """
    for task, layer in flow.each(Operation):
        result = task.result
        if not isinstance(layer, Matmul | Window) or len(task.results) > 1 or not _is_odd(result):
            continue
        if flow.is_kept(result) or (isinstance(layer, Matmul) and layer.groups > 1):
            continue
        padded = empty_rows(result.shape, result.dtype, result.format)
        readers = {each: _reading(each.operation, result, padded) for each in flow.readers(result)}
        feeds_a_layer = any(isinstance(each.operation, Matmul | Window) for each in readers)
        if feeds_a_layer and all(readers.values()) and not is_large(padded):
            padded.storage.zero_padded_row = upper_bound(result.shape[1])
            flow.replace(task, layer, padded)
            for reader, operation in readers.items():
                assert operation is not None
                flow.replace(reader, operation)


def _is_odd(result: Value) -> bool:
    channels = result.shape[1]
    return isinstance(channels, int) and channels % 4 != 0 and result.has_order([0, 1])


def _reading(reader: Operation, old: Value, new: Value) -> Operation | None:
    """The operation with views of the new storage for those of the old, if there are such."""
    moved: dict[Term, Term] = {}
    for view in reader.operands:
        if view.storage is old.storage:
            seen = regroup(view, old, [new])
            if seen is None:
                return None
            moved[view] = seen[0]
    if isinstance(reader, Matmul | Window):
        source = moved.get(reader.source, reader.source)
        assert isinstance(source, Value)
        reader = replace(reader, source=source, epilogue=substitute(reader.epilogue, moved))
    elif isinstance(reader, Pointwise):
        reader = reader.with_term(substitute(reader.term, moved))
    return None if any(each.storage is old.storage for each in reader.operands) else reader
