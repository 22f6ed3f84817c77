"""With precision="fp16": stores activations in fp16, so that products can multiply in it."""

from collections.abc import Iterator
from dataclasses import replace

from vkq.backend.fusion.narrow_caches import is_kv_cache
from vkq.backend.ir.dataflow import Dataflow
from vkq.backend.ir.formats import FLOAT32, HALF
from vkq.backend.ir.operation import Operation, Task
from vkq.backend.ir.sizes import lower_bound, upper_bound
from vkq.backend.ir.terms import Call, loads, nodes
from vkq.backend.ir.values import Storage, Value, empty_rows
from vkq.backend.ir.views import unbroadcast
from vkq.backend.operations.assembly import Concatenate, Gather, Scatter
from vkq.backend.operations.attention import Attention
from vkq.backend.operations.conversion import Quantize
from vkq.backend.operations.matmul import Matmul
from vkq.backend.operations.normalize import Normalize
from vkq.backend.operations.packed_rows import PackRows
from vkq.backend.operations.pointwise import Elementwise, Pointwise
from vkq.backend.operations.reduce import Reduce
from vkq.backend.operations.window import Mode, Window
from vkq.backend.target.settings import Precision
from vkq.backend.target.tuning import DEFAULT_TUNING
from vkq.backend.weights.matrix import Matrix

_LOGARITHMS = ("log", "log2", "log10")
_SHORTEST_LAYER = 8  # a product with less K is no layer: it may give the angles of a rotation


def narrow_activations(flow: Dataflow) -> None:
    """Changes the format of storages, and never a dtype. Kernels still compute in fp32.

        h: float32 = Matmul(x, w)               x16: float16 = copy(x)
        y: float32 = Matmul(h, v)       ->      h:   float16 = Matmul(x16, w)
        output y                                y:   float32 = Matmul(h, v)

    An activation is what a layer gives, and what is computed from that. Anything else keeps its
    fp32: inputs and outputs, positions and angles, scales, sums, and what is about to be summed.
    Runs after elementwise fusion, when it is known what lies in memory at all.
    """
    if flow.graph.precision != Precision.FP16:
        return
    activations: set[Storage] = set()
    for task, operation in flow.each(Operation):
        if _is_layer(operation) or any(_carries(each, activations) for each in _data_of(operation)):
            results = _float_results(task)
            activations |= {each.storage for each in results}
            if isinstance(operation, Scatter) and is_kv_cache(flow, task, operation, FLOAT32):
                if not flow.graph.is_shared(operation.base):
                    _narrow([operation.base, task.result])
            elif all(_can_narrow(flow, task, each) for each in results):
                _narrow(results)  # a product's several results have one format
    copies: dict[Value, Value] = {}
    for task, matmul in flow.each(Matmul):
        _narrow_source(flow, task, matmul, copies)


def _narrow(values: list[Value]) -> None:
    for value in values:
        value.storage.change_format(HALF)


def _is_layer(operation: Operation) -> bool:
    if isinstance(operation, Matmul) and isinstance(operation.weight, Matrix):
        return operation.weight.codes[0].numel() >= _SHORTEST_LAYER
    if isinstance(operation, Window):
        return operation.mode == Mode.DEPTHWISE
    return isinstance(operation, Attention)


def _is_a_sum(operation: Operation) -> bool:
    if isinstance(operation, Window):
        return operation.mode in (Mode.AVERAGE_POOL, Mode.ADAPTIVE_POOL)
    return isinstance(operation, Reduce)


def _takes_a_logarithm(operation: Operation) -> bool:
    """It tells apart the small numbers that fp16 loses, such as a softmax's."""
    parts = nodes(operation.term) if isinstance(operation, Elementwise) else []
    return any(isinstance(each, Call) and each.function in _LOGARITHMS for each in parts)


def _data_of(operation: Operation) -> list[Value]:
    """The operands that it takes as data of any format, and not as scales or indices."""
    match operation:
        case Elementwise():
            return loads(operation.term)
        case Concatenate():
            return [each for part in operation.parts for each in loads(part)]
        case Matmul() | Window():
            weight = [operation.weight] if isinstance(operation.weight, Value) else []
            return [operation.source, *weight, *loads(operation.epilogue)]
        case Attention():
            return [operation.query, operation.key, operation.value]
        case Gather() | Quantize() | Reduce() | PackRows():
            return [operation.source]
    return []


def _carries(operand: Value, activations: set[Storage]) -> bool:
    return operand.storage in activations and unbroadcast(operand).shape == operand.shape


def _float_results(task: Task) -> list[Value]:
    """Without scales and sums."""
    operation = task.operation
    if isinstance(operation, Normalize):
        return [task.result] if operation.writes_floats else []
    if _is_a_sum(operation):
        return []
    return [each for each in task.results if each.dtype.is_floating_point]


def _can_narrow(flow: Dataflow, writer: Task, result: Value) -> bool:
    if result.format != FLOAT32 or flow.is_kept(result) or isinstance(writer.operation, Scatter):
        return False
    readers = [each.operation for each in flow.readers(result)]
    # Such as the squares of a variance, or the exponentials of a softmax that is written out.
    if any(map(_is_a_sum, readers)) or any(map(_takes_a_logarithm, readers)):
        return False
    return all(set(_views_of(result, r.operands)) <= set(_data_of(r)) for r in readers)


def _views_of(result: Value, operands: tuple[Value, ...]) -> Iterator[Value]:
    return (each for each in operands if each.storage is result.storage)


def _narrow_source(flow: Dataflow, task: Task, matmul: Matmul, copies: dict[Value, Value]) -> None:
    """A layer multiplies in fp16 only if it reads fp16."""
    source = matmul.source
    # With few rows, or with experts, a product multiplies in fp32 on any GPU.
    rows = upper_bound(task.result.shape[0])
    has_many_rows = rows > DEFAULT_TUNING.vector_rows and not matmul.expert_rows
    is_wide = matmul.scaling is None and source.format != HALF and source.storage.data is None
    if not (_is_layer(matmul) and has_many_rows and is_wide) or lower_bound(source.shape[-1]) == 0:
        return
    producer = flow.producer(source, Elementwise)
    if producer and flow.only_reader(source) is task and _can_narrow(flow, producer[0], source):
        _narrow([source])
        return
    if source not in copies:
        copy = empty_rows(source.shape, source.dtype, HALF)
        copies[source] = flow.insert_before(task, Pointwise(source), copy, task.origin)
    flow.replace(task, replace(matmul, source=copies[source]))
