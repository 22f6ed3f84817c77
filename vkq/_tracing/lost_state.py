"""Refuses a module whose answers depend on what its calls change outside buffers.

Most attributes that a call changes are no state, and there are two kinds:

    A cache stops changing. It is harmless if it comes from no input and moves no answer.
    A log or a counter changes on every call. It is harmless if no answer and no branch reads it.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any, NoReturn, TypeAlias

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils._pytree import tree_leaves, tree_map_only

from vkq._tracing.preserved_state import preserved_state
from vkq._tracing.saved_attributes import Change, SavedAttributes
from vkq._tracing.unknown import Unknown, unknown_like

Call: TypeAlias = tuple[tuple[Any, ...], dict[str, Any]]

_SETTLING_CALLS = 3  # what a call changes after so many is no cache
# PyTorch's recurrent layers check these on each call, and make them anew if a weight is computed.
_RNN_WEIGHT_LISTS = ("_flat_weights", "_flat_weight_refs")
_ADVICE = (
    "Export keeps a state only in a buffer whose dtype and shape stay as they are. If no answer "
    "depends on it, pass the program from torch.export.export, which gets no such trial"
)


class _CallFailed(RuntimeError):
    """The module itself has raised."""


def refuse_lost_state(model: Module, example: Call) -> None:
    """Calls the module a few times, and leaves it as it was.

    Raises:
        ValueError: It would answer differently from a program that keeps only buffers.
    """
    with torch.random.fork_rng([]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        trial = _Trial(model)
        for call in (tree_map_only(Tensor, _with_other_floats, example), example):
            try:
                answers, changed = trial.first_call(call)
                break
            except _CallFailed:  # the module may have rules for its inputs
                continue
        else:
            return  # the trace needs no values, and names any other fault
        if not _are_close(trial.first_call(call)[0], answers):
            raise ValueError(
                "forward answers one input in two ways, so it keeps a state in a closure, a "
                f"global or another library's object, or draws random numbers there. {_ADVICE}"
            )
        if changed:
            trial.examine(call, changed)


class _Trial:
    def __init__(self, model: Module) -> None:
        self._model = model
        self._forms = {name: _form(each) for name, each in self._buffers().items()}
        self._reshaped: set[str] = set()  # the buffers that have had another dtype or shape

    def first_call(self, call: Call) -> tuple[list[Tensor], set[str]]:
        """Returns the answers of a call on the module as it was given, and what that changes."""
        with preserved_state(self._model, whole=True) as attributes:
            answers = _numbers(self._call(call))
            return answers, {each.place.attribute for each in self._lost(attributes)}

    def examine(self, call: Call, changed: set[str]) -> None:
        """Raises unless all that the calls change is a cache, a log or a counter."""
        calls = [tree_map_only(Tensor, partial(_varied, i), call) for i in range(_SETTLING_CALLS)]
        try:
            expected = self._answers(calls, forgets=False)
        except _CallFailed:  # the module has rules for its inputs
            calls = [call] * _SETTLING_CALLS
            expected = self._answers(calls, forgets=False)
        changing = self._refuse_reading_what_keeps_changing(calls)
        settled = changed - changing
        moves_answers = not _are_close(self._answers(calls, forgets=True), expected)
        if moves_answers:
            _refuse(settled or changing)
        if settled and (from_inputs := self._filled_from_inputs(settled, calls)):
            _refuse(from_inputs)

    def _filled_from_inputs(self, names: set[str], calls: list[Call]) -> list[str]:
        """Returns those attributes that differ after two first calls with other inputs."""
        first, second = (self._tensors_kept_by(each, names) for each in calls[:2])
        return [name for name in names if not _are_close(first[name], second[name])]

    def _call(self, call: Call) -> list[Any]:
        args, kwargs = tree_map_only(Tensor, Tensor.clone, call)
        torch.default_generator.manual_seed(0)
        try:
            return tree_leaves(self._model(*args, **kwargs))
        except Exception as error:
            raise _CallFailed(f"a trial call of forward has failed: {error}") from error

    def _buffers(self) -> dict[str, Tensor]:
        return dict(self._model.named_buffers(remove_duplicate=False))

    def _check_buffers(self) -> dict[str, Tensor]:
        """Notes the buffers that have left their form, and returns all the others."""
        buffers = self._buffers()
        self._reshaped |= {n for n, each in buffers.items() if _form(each) != self._forms.get(n)}
        return {name: each for name, each in buffers.items() if name not in self._reshaped}

    def _lost(self, attributes: SavedAttributes) -> list[Change]:
        """Returns the changes since then that the program would not have."""
        followed = self._check_buffers()
        changes = (each for each in attributes.changes() if each.place.attribute not in followed)
        return [each for each in changes if not each.place.attribute.endswith(_RNN_WEIGHT_LISTS)]

    def _answers(self, calls: Iterable[Call], forgets: bool) -> list[Tensor]:
        """With `forgets`, only what a program would keep lasts from call to call."""
        answers: list[Tensor] = []
        with preserved_state(self._model, whole=True) as attributes:
            for call in calls:
                answers += _numbers(self._call(call))
                followed = self._check_buffers()
                if forgets:
                    attributes.restore()
                    for name, buffer in followed.items():
                        self._model.get_buffer(name).copy_(buffer)
        return answers

    def _tensors_kept_by(self, call: Call, names: Iterable[str]) -> dict[str, list[Tensor]]:
        """Returns, for each of these attributes, the tensors that a first call leaves there."""
        kept: dict[str, list[Tensor]] = {name: [] for name in names}
        with preserved_state(self._model, whole=True) as attributes:
            self._call(call)
            for each in self._lost(attributes):
                kept.get(each.place.attribute, []).extend(_numbers(tree_leaves(each.place.value)))
        return kept

    def _refuse_reading_what_keeps_changing(self, calls: list[Call]) -> set[str]:
        """Makes unknown what a later call changes, and calls once more. Returns those attributes.

        If that call does without them and changes nothing else, all later ones take the same path.
        """
        with preserved_state(self._model, whole=True):
            for call in calls:
                self._call(call)
            attributes = SavedAttributes(self._model, whole=True)
            self._call(calls[0])
            changes = self._lost(attributes)
            names = {each.place.attribute for each in changes}
            if not all(each.keeps_type for each in changes):  # `is None` would read it unnoticed
                _refuse(names)
            for each in changes:
                each.place.container[each.place.key] = unknown_like(each.place.value)
            try:
                attributes = SavedAttributes(self._model, whole=True)
                results = [*self._call(calls[1]), *self._check_buffers().values()]
            except Exception as error:  # it has just run, so it needs one of those values
                _refuse(names, error)
            unknown = {(each.place.attribute, each.place.key) for each in changes}
            changed_now = {(e.place.attribute, e.place.key) for e in self._lost(attributes)}
            if changed_now - unknown or any(isinstance(each, Unknown) for each in results):
                _refuse(names)
        return names


def _refuse(attributes: Iterable[str], cause: Exception | None = None) -> NoReturn:
    names = ", ".join(sorted(attributes))
    raise ValueError(
        f"forward changes {names}, and its later calls read that. {_ADVICE}"
    ) from cause


def _form(buffer: Tensor) -> object:
    return None if isinstance(buffer, Unknown) else (buffer.dtype, buffer.shape)


def _with_other_floats(example: Tensor) -> Tensor:
    """Mixes noise into floats, since an example of zeros would leave a state as it was."""
    is_wide_float = example.is_floating_point() and example.itemsize > 1
    return (example + torch.rand_like(example)) / 2 if is_wide_float else example


def _varied(index: int, example: Tensor) -> Tensor:
    """Returns an input for the call with this index. Every second one also has other integers."""
    if index % 2 == 0 or example.is_floating_point():
        return _with_other_floats(example)
    return ~example if example.dtype == torch.bool else example + 1


def _numbers(leaves: Iterable[Any]) -> list[Tensor]:
    tensors = (torch.as_tensor(x) for x in leaves if isinstance(x, Tensor | int | float))
    return [each.to_dense().clone() for each in tensors if not (each.is_meta or each.is_nested)]


def _are_close(actual: list[Tensor], expected: list[Tensor]) -> bool:
    return len(actual) == len(expected) and all(map(_is_close, actual, expected))


def _is_close(actual: Tensor, expected: Tensor) -> bool:
    """Compares up to the last bits, which a cache that is filled anew may change."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return False
    if torch.equal(actual, expected):  # as most are, which spares the copies below
        return True
    if expected.is_complex():
        return _are_close([actual.real, actual.imag], [expected.real, expected.imag])
    if not expected.is_floating_point():
        return False
    tolerance = max(1e-4, 4 * torch.finfo(expected.dtype).eps)
    actual, expected = actual.double(), expected.double()
    size = float(expected.nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(actual, expected, rtol=0, atol=tolerance * size, equal_nan=True)
