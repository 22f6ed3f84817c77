"""LSTM, GRU and plain RNN layers, with a workgroup for each sequence. See recurrent_layer.comp."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.emission.arguments import with_offset, with_strides
from vkq.backend.emission.emitter import Emitter
from vkq.backend.emission.family import KernelFamily, candidate_for, prepares
from vkq.backend.ir.formats import FLOAT32
from vkq.backend.ir.sizes import ceil_div, maximum, minimum, power_of_two_at_least, upper_bound
from vkq.backend.ir.terms import COORDINATES
from vkq.backend.ir.values import Value, compact_floats, constant, spans
from vkq.backend.ir.views import narrow, permute, select, split
from vkq.backend.operations.layouts import in_order, in_quads, in_words
from vkq.backend.operations.recurrent_layer import Cell, RecurrentLayer
from vkq.backend.target.limits import MAX_WORKGROUP, USABLE_BINDING_BYTES
from vkq.backend.target.tuning import Tuning
from vkq.backend.weights.matrix import Matrix

# The multiply-adds of one sequence in one dispatch. A single workgroup takes milliseconds for them.
_MOST_PRODUCTS = 1 << 26


@dataclass(frozen=True)
class _Weights:
    codes: Value
    scales: Value
    groups: int = 1
    has_zeros: bool = False


@dataclass(frozen=True)
class DirectionProblem:
    cell: Cell
    runs_backwards: bool
    weights: _Weights
    bias: Value
    inputs: Value  # [time, batch, gates * units]
    hidden: Value
    first_cell: Value
    target: Value  # [time, batch, units]
    state: Value


@prepares(RecurrentLayer)
def _prepare(
    emitter: Emitter, layer: RecurrentLayer, result: Value, states: Value
) -> Iterator[DirectionProblem]:
    def in_floats(value: Value) -> Value:
        is_ready = value.format == FLOAT32 and value.storage is not COORDINATES
        return value if is_ready else in_words(emitter, value)

    for index, direction in enumerate(layer.directions):
        weight = direction.weight
        yield DirectionProblem(
            layer.cell,
            index == 1,
            _packed(weight) if isinstance(weight, Matrix) else _packed_on_device(emitter, weight),
            in_words(emitter, direction.bias),
            in_floats(direction.inputs),
            in_floats(direction.hidden),
            in_floats(direction.cell),
            select(result, 2, index),
            select(states, 0, index),
        )


def _packed(matrix: Matrix) -> _Weights:
    rows = matrix.codes[:, 0]
    padded = torch.cat([rows, rows.new_zeros(len(rows), -rows.shape[1] % 4)], 1)
    quads = torch.unflatten(padded, 1, (-1, 4)).transpose(0, 1)
    codes = constant(quads, stored=matrix.format)
    codes.storage.packed = matrix.format.name, rows.numel()
    scales = (
        torch.ones(len(rows), 1, device=rows.device) if matrix.scales is None else matrix.scales
    )
    scales = scales if matrix.gains is None else scales * matrix.gains[:, None]
    tables = [scales] if matrix.zeros is None else [scales, matrix.zeros]
    by_group = torch.cat([each.float().expand(-1, matrix.groups).T for each in tables])
    has_zeros = matrix.zeros is not None
    return _Weights(codes, compact_floats(constant(by_group)), matrix.groups, has_zeros)


def _packed_on_device(emitter: Emitter, weight: Value) -> _Weights:
    """For a weight that is not constant, or that has a codebook."""
    rows = in_quads(emitter, weight, 4, FLOAT32)
    quads = permute(split(rows, 1, rows.shape[1] // 4, 4), [1, 0, 2])
    return _Weights(in_order(emitter, quads), constant(torch.ones(upper_bound(rows.shape[0]))))


@candidate_for(RecurrentLayer)
class RecurrentKernel(KernelFamily[DirectionProblem, int]):
    def configurations(self, problem: DirectionProblem, tuning: Tuning) -> list[int]:
        units = power_of_two_at_least(upper_bound(problem.target.shape[2]))
        return [min(units, tuning.largest_row_team, MAX_WORKGROUP)]

    def emit(self, problem: DirectionProblem, workgroup: int) -> Iterator[Dispatch]:
        (length, batch, gate_units), weights = problem.inputs.shape, problem.weights
        units = upper_bound(problem.target.shape[2])
        quads, step_products = -(-units // 4), upper_bound(gate_units) * units
        step_bytes = 4 * max(upper_bound(batch * gate_units), 1)
        most_steps = max(
            min(_MOST_PRODUCTS // step_products, USABLE_BINDING_BYTES // step_bytes), 1
        )
        for first, count in spans(length, most_steps):
            start = maximum(length - first - count, 0) if problem.runs_backwards else first
            arguments: Arguments = {
                **with_strides("inputs", narrow(problem.inputs, 0, start, count)),
                **with_strides("target", narrow(problem.target, 0, start, count)),
                **with_strides("first_hidden", problem.hidden),
                **with_strides("first_cell", problem.first_cell),
                **with_offset("state", problem.state),
                "CELL": problem.cell,
                "WEIGHT_FORMAT": weights.codes.format,
                "SCALE_FORMAT": weights.scales.format,
                "HAS_ZEROS": weights.has_zeros,
                "PADDED_UNITS": 4 * quads,
                "weights": weights.codes,
                "scales": weights.scales,
                "biases": problem.bias,
                "batch_count": batch,
                "units": units,
                "groups": weights.groups,
                "group_quads": quads // weights.groups,
                "first_step": first,
                "step_count": count,
                "runs_backwards": problem.runs_backwards,
            }
            sequences = batch if first == 0 else batch * minimum(count, 1)
            cost = count * (step_products // 2) * ceil_div(batch, 4)
            threads = sequences * workgroup
            yield launch(
                "recurrent_layer", arguments, threads=threads, workgroup=workgroup, cost=cost
            )
