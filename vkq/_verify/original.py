"""Compares an exported program, in eager, with the model that it came from."""

from typing import Any

from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves

from vkq._verify.comparison import FLIPPED_CODE_DRIFT, relative_error
from vkq._verify.report import Mismatch
from vkq.backend.frontend.registry import name_of


def compare_with_original(
    program: ExportedProgram,
    call: tuple[tuple[Any, ...], dict[str, Any]],
    expected: Any,
    limit: float,
) -> Mismatch | None:
    """`expected` is the model's result for the call. This changes the program's buffers."""
    # The two may sum in different orders, so a quantized activation can round the other way.
    names = (name_of(node) for node in program.graph.nodes if node.op == "call_function")
    quantizes = any(".quantize_" in name for name in names)
    limit = max(FLIPPED_CODE_DRIFT, limit) if quantizes else limit
    results = program.module()(*call[0], **call[1])
    pairs = zip(tree_leaves(results), tree_leaves(expected), strict=True)
    for index, (result, wanted) in enumerate(pairs):
        if (error := relative_error(result, wanted)) > limit:
            detail = "the device agrees with the exported program, but the model itself does not"
            return Mismatch(f"output {index}", "the export", "", error, detail)
    return None
