"""Says which scheme each layer gets, from the default, a filter and schemes by name."""

from collections.abc import Callable, Collection, Mapping
from fnmatch import fnmatchcase

from torch.nn import Module

from vkq._format.schemes import check_choice

FLOAT = "float"
GROUP = 32
GROUPED = f"8w in groups of {GROUP}"  # where a row's few large weights cost the others less


def names_match(name: str, pattern: str) -> bool:
    """A pattern is any run of whole parts of a name: `lm_head`, `layers.0` or `mlp.down*`."""
    return fnmatchcase(f".{name}.", f"*.{pattern}.*")


class SchemeChoice:
    """Raises ValueError for a scheme that is not `known`, or a key that matches no module."""

    def __init__(
        self,
        model: Module,
        default: str,
        filter_fn: Callable[[Module, str], bool] | None,
        schemes: Mapping[str, str] | None,
        known: Collection[str],
    ) -> None:
        self.default, self._filter, self.schemes = default, filter_fn, dict(schemes or {})
        self._names = {name for name, _ in model.named_modules()}
        for key, scheme in self.schemes.items():
            check_choice("scheme", scheme, known)
            if key not in self._names and not any(names_match(n, key) for n in self._names):
                examples = ", ".join(sorted(filter(None, self._names))[:3])
                raise ValueError(f"{key!r} names no module; the model has such as {examples}")

    def of_layer(self, layer: Module, name: str) -> str:
        return self.by_name(name) if self._filter is None or self._filter(layer, name) else FLOAT

    def by_name(self, name: str) -> str:
        matching = [scheme for key, scheme in self.schemes.items() if self._covers(key, name)]
        return matching[-1] if matching else self.default

    def _covers(self, key: str, name: str) -> bool:
        """A whole name, such as "0", is no pattern: it would match "head.0" too."""
        return f"{name}.".startswith(f"{key}.") if key in self._names else names_match(name, key)
