"""Lets a method return one of PyTorch's named tuples, such as the result of `topk`."""

from dataclasses import replace

from torch.export import ExportedProgram
from torch.utils._pytree import TreeSpec


def return_plain_tuples(program: ExportedProgram) -> None:
    """Edits the program. A .pte names the types of its results, and these have no such name."""
    root, *others = program.module_call_graph
    if root.signature is not None:
        signature = replace(root.signature, out_spec=_plain(root.signature.out_spec))
        program.module_call_graph[:] = [replace(root, signature=signature), *others]


def _plain(spec: TreeSpec) -> TreeSpec:
    if spec.is_leaf():
        return spec
    children = [_plain(each) for each in spec.children()]
    if getattr(spec.type, "__module__", None) == "torch.return_types":
        return TreeSpec(tuple, None, children)
    return TreeSpec(spec.type, spec.context, children)
