"""Copies a module so that it can be changed, without copying a tensor."""

import copy

from torch.nn import Module


def with_own_tables(module: Module) -> Module:
    """Returns a copy that shares the tensors, but not its tables of them and of hooks."""
    clone = object.__new__(type(module))  # copy.copy refuses a module with a parametrization
    clone.__dict__ = {
        name: copy.copy(value) if isinstance(value, dict | set | list) else value
        for name, value in vars(module).items()
    }
    return clone
