"""Keeps PyTorch's cache of shapes from holding a lowered program, and so its weights."""

from torch._guards import detect_fake_mode
from torch.export import ExportedProgram


def stop_caching_shapes(program: ExportedProgram) -> None:
    """PyTorch caches each traced call's shapes for good, under a key that holds the delegate."""
    mode = detect_fake_mode([node.meta.get("val") for node in program.graph.nodes])
    if mode is not None:
        mode.cache_enabled = False
