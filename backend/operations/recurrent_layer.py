"""One layer of an LSTM, a GRU or a plain RNN, once its input has been multiplied."""

from dataclasses import dataclass
from enum import IntEnum

from vkq.backend.ir.operation import Operation
from vkq.backend.ir.values import Value
from vkq.backend.weights.matrix import Matrix

MAX_UNITS = 2048  # two hidden states then fill a workgroup's shared memory


class Cell(IntEnum):
    LSTM = 0
    GRU = 1
    RNN_TANH = 2
    RNN_RELU = 3


@dataclass(frozen=True)
class Direction:
    inputs: Value  # [time, batch, gates * units]: the input's share of each gate
    weight: Value | Matrix  # [gates * units, units], of the hidden state
    bias: Value  # [gates * units]
    hidden: Value  # [batch, units], before the first step, as is the cell
    cell: Value  # only an LSTM reads it


@dataclass(frozen=True)
class RecurrentLayer(Operation):
    """Gives [time, batch, directions, units], and last states of [directions, 2, batch, units]."""

    cell: Cell
    directions: tuple[Direction, ...]  # a second one runs backwards
