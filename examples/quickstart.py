"""From a module of your own to a .pte that runs on Vulkan, by ExecuTorch's own steps."""

from pathlib import Path

import torch
from executorch.exir import to_edge_transform_and_lower

import vkq


class RoundTrip(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        ops, int8 = torch.ops.quantized_decomposed, (-128, 127, torch.int8)
        codes = ops.quantize_per_tensor(x, 0.25, 0, *int8)
        rounded: torch.Tensor = ops.dequantize_per_tensor(codes, 0.25, 0, *int8)
        return rounded


if __name__ == "__main__":
    args = (torch.linspace(0, 1, 6),)
    program = torch.export.export(RoundTrip(), args)
    pte = to_edge_transform_and_lower(program, partitioner=[vkq.VkqPartitioner()]).to_executorch()
    Path("quickstart.pte").write_bytes(pte.buffer)
    result = vkq.load("quickstart.pte")(*args)
    torch.testing.assert_close(result, RoundTrip()(*args), rtol=0, atol=0)
    print(result, "from", vkq.selected_device())
