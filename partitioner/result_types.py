"""Lets a method return one of PyTorch's named tuples, such as the result of `topk`."""

from torch.utils._pytree import SUPPORTED_SERIALIZED_TYPES


def name_pytorchs_tuples() -> None:
    """A .pte names the types that hold its results, and PyTorch leaves these unnamed."""
    for kind, entry in list(SUPPORTED_SERIALIZED_TYPES.items()):
        if kind.__module__ == "torch.return_types":
            name = f"torch.return_types.{kind.__name__}"
            SUPPORTED_SERIALIZED_TYPES[kind] = entry._replace(serialized_type_name=name)
