"""Swaps the parts of a model's code that cannot be traced for others that give the same results.

Export compares each traced program with the model itself, so a stand-in that no longer fits a
release of transformers leads to a refusal, and not to a wrong file.
"""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from typing import Any, TypeAlias
from unittest.mock import patch

from torch.nn import Module

# A key is the name of a function in the model's files, or "Class.method", where the class may have
# a `*`. A stand-in that has the keyword `original` gets what it replaces.
StandIns: TypeAlias = Mapping[str, Callable[..., Any]]


@contextmanager
def standing_in(model: Module, stand_ins: StandIns) -> Iterator[set[str]]:
    """Within it, the model calls the stand-ins. It yields the keys of those that were called."""
    called: set[str] = set()

    def replacement(key: str, original: Any) -> Callable[..., Any]:
        wraps = "original" in inspect.signature(stand_ins[key]).parameters

        def call(*args: Any, **kwargs: Any) -> Any:
            called.add(key)
            return stand_ins[key](*args, **kwargs, **{"original": original} if wraps else {})

        return call

    # With their bases, since a trace gives a module that has two names a subclass.
    classes = {base for each in model.modules() for base in type(each).__mro__}
    with ExitStack() as undo:
        for key in stand_ins:
            owner_pattern, _, name = key.rpartition(".")
            for owner in _owners(classes, owner_pattern, name):
                new = replacement(key, getattr(owner, name))
                undo.enter_context(patch.object(owner, name, new))
        yield called


def _owners(classes: set[type], pattern: str, name: str) -> list[Any]:
    """Returns the classes that match the pattern, or with none, the files that define the name."""
    if pattern:
        return [c for c in classes if fnmatchcase(c.__name__, pattern) and name in vars(c)]
    files = {each.__module__ for each in classes} | {"transformers.masking_utils"}
    own = [sys.modules[each] for each in files if each.startswith("transformers.")]
    return [each for each in own if hasattr(each, name)]
