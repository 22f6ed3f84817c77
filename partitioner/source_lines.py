"""Finds the line of the model that a node comes from."""

import re

from torch.fx import Node

_FRAME = re.compile(r'File "([^"]+)", line (\d+), in .*(?:\n(?!\s*File ") *(.*))?')
_FRAMEWORK = re.compile(r"[/\\](torch|torchao|executorch)[/\\]|^<eval_with_key>")


def source_line(node: Node) -> str:
    """Such as "model.py:12: y = x.sort()", or "" if the export kept no trace."""
    # A quantizer's nodes have no trace of their own, and belong to their neighbour.
    for each in (node, *node.all_input_nodes, *node.users):
        frames = _FRAME.findall(each.meta.get("stack_trace") or "")
        own = [frame for frame in frames if not _is_framework(frame[0])] or frames
        if own:
            path, number, code = own[-1]
            return f"{path}:{number}: {code}".rstrip(": ")
    return ""


def _is_framework(path: str) -> bool:
    return bool(_FRAMEWORK.search(path.rpartition("-packages")[2]))
