"""The program that the C++ tests run. See tests/native/calls.h."""

import torch
from executorch.exir import to_edge_transform_and_lower
from torch.export import Dim

from support.programs import export
from vkq import VkqPartitioner


def counting_methods():
    def forward(x, factor, calls):
        calls.add_(1)
        return x * factor + 1

    sizes, factor = [{0: Dim("rows", max=64)}], torch.full([8], 3.0)
    calls = torch.full([1], 5.0)
    programs = {
        "forward": export(forward, [torch.zeros(4, 8)], sizes, factor=factor, calls=calls),
        "count": export(lambda x, calls: x + calls, [torch.zeros(1)], calls=calls),
        "product": export(torch.matmul, [torch.zeros(1, 8), torch.zeros(8, 8)]),
    }
    return to_edge_transform_and_lower(programs, partitioner=[VkqPartitioner(share_buffers=True)])
