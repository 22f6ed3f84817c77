"""Finds the tensors that several methods hold and one of them writes. Each is one device buffer."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import networkx
import torch
from torch.fx import Node
from torch.multiprocessing.reductions import StorageWeakRef

from vkq.backend.frontend.partition import Buffer, Partition


@dataclass(frozen=True, eq=False)
class Use:
    """A tensor that a method holds, and reads or writes."""

    method: str
    name: str
    tensor: torch.Tensor
    writes: bool
    node: Node  # its placeholder


def uses_in(method: str, partition: Partition) -> Iterator[Use]:
    for node, buffer in partition.buffers.items():
        yield Use(method, buffer.name, buffer.initial, True, node)
    for node, tensor in partition.constants.items():
        if node.users:
            yield Use(method, partition.names[node], tensor, False, node)


def shared_groups(uses: Collection[Use], by_name: bool) -> list[list[Use]]:
    """Returns the uses of each shared buffer, a writer first.

    Methods share a tensor that they all hold. With `by_name`, they also share tensors of one name.
    """
    links = networkx.Graph()
    for writer, other in product([each for each in uses if each.writes], uses):
        if writer.method == other.method:
            continue
        if _are_one_tensor(writer, other) or (by_name and writer.name == other.name):
            _check_first_values(writer, other)
            links.add_edge(writer, other)
    groups = ([each for each in uses if each in c] for c in networkx.connected_components(links))
    return [sorted(group, key=lambda each: not each.writes) for group in groups]


def with_shared_buffers(
    partitions: Mapping[str, Sequence[Partition]], by_name: bool
) -> dict[str, list[Partition]]:
    """Returns each method's partitions, with a name in common for each buffer that they share."""
    uses = [use for method, own in partitions.items() for p in own for use in uses_in(method, p)]
    groups = shared_groups(uses, by_name)
    if by_name and not groups:
        raise ValueError(
            "share_buffers is set, but no method writes a buffer that another has by that name"
        )
    shared_names: dict[Node, str] = {}
    counts = Counter(group[0].name for group in groups)
    for writer, *others in groups:
        name = writer.name if counts[writer.name] == 1 else f"{writer.name} of {writer.method}"
        shared_names |= {each.node: name for each in (writer, *others)}
    return {method: [_sharing(p, shared_names) for p in own] for method, own in partitions.items()}


def _sharing(partition: Partition, shared_names: Mapping[Node, str]) -> Partition:
    """A tensor that this partition only reads is no constant, if another method writes it."""
    buffers, constants = dict(partition.buffers), dict(partition.constants)
    for node in partition.constants:
        if node in shared_names:
            buffers[node] = Buffer(partition.names[node], constants.pop(node), updated=node)
    named = {n: replace(each, shared_name=shared_names.get(n)) for n, each in buffers.items()}
    return replace(partition, buffers=named, constants=constants)


def _are_one_tensor(writer: Use, other: Use) -> bool:
    """Raises ValueError if they have only some elements in common, or have them in other places."""
    one, two = writer.tensor, other.tensor
    if StorageWeakRef(one.untyped_storage()) != StorageWeakRef(two.untyped_storage()):
        return False
    if _placement(one) == _placement(two):
        return True
    marks = torch.zeros(one.untyped_storage().nbytes(), dtype=torch.bool)
    _bytes_of(one, marks).fill_(True)
    if _bytes_of(two, marks).any():
        raise ValueError(
            f"one method writes {writer.name!r}, and another holds a view of it as {other.name!r}. "
            "Give both the whole tensor, and take the view in forward()"
        )
    return False


def _placement(tensor: torch.Tensor) -> tuple[object, ...]:
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset()


def _bytes_of(tensor: torch.Tensor, marks: torch.Tensor) -> torch.Tensor:
    """Returns the part of `marks`, which has one for each byte of the storage, that it covers."""
    size = tensor.element_size()
    strides = [stride * size for stride in tensor.stride()]
    return marks.as_strided([*tensor.shape, size], [*strides, 1], tensor.storage_offset() * size)


def _check_first_values(writer: Use, other: Use) -> None:
    one, two = writer.tensor, other.tensor
    are_alike = (one.dtype, one.shape) == (two.dtype, two.shape) and (
        one is two or bool(((one == two) | (one.isnan() & two.isnan())).all())
    )
    if not are_alike:
        raise ValueError(f"methods give the shared buffer {writer.name!r} different first values")
