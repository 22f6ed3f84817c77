"""One module per operator family. Importing a module registers its lowerings."""

from vkq.backend.lowerings import quantized_decomposed

__all__ = ["quantized_decomposed"]
