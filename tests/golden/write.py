"""python tests/golden/write.py NAME: adds a golden program. Released ones are never rewritten."""

import sys
from pathlib import Path

import torch
from torch.export import Dim

sys.path.insert(0, str(Path(__file__).parent.parent))
from support.programs import export, lower
from support.reference import codes, qd, reference, scales
from vkq import VkqPartitioner
from vkq._export import lowering
from vkq._ops.experts import expert_linear
from vkq._ops.state import check
from vkq.backend.serialization.container import FORMAT_VERSION

INT8 = (-128, 127, torch.int8)


def conversions():
    def model(x, weight, scale):
        token_scale, zero = qd.choose_qparams_per_token_asymmetric(x, torch.int8)
        call = (lambda f, *args: f(*args)) if torch.compiler.is_exporting() else reference
        return (
            token_scale,
            call(qd.quantize_per_token, x, token_scale, zero, *INT8),
            qd.dequantize_per_channel(weight, scale, None, 0, *INT8),
        )

    buffers = {"weight": codes([5, 9], low=-8, high=7), "scale": scales(5)}
    edge = lower(model, [torch.randn(4, 10)], [{0: Dim("rows", max=16)}], **buffers)
    calls = [[torch.randn(rows, 10)] for rows in (16, 3)]
    return edge, [(args, model(*args, **buffers)) for args in calls]


def state():
    def model(x, weight, total):
        total.add_(torch.nn.functional.linear(x, qd.dequantize_per_tensor(weight, 0.5, 0, *INT8)))
        return total.relu()

    weight, total = codes([5, 8], low=-8, high=7), torch.arange(5.0)
    edge = lower(model, [torch.zeros(8)], weight=weight, total=total.clone())
    calls = [[codes([8]).float()] for _ in range(3)]  # whole numbers, so that every sum is exact
    return edge, [(args, model(*args, weight, total)) for args in calls]


def next_token():
    """Guards on features, a step that runs only for one token, and fp16."""

    def model(x, position, weight, keys, values):
        q, k, v = (torch.nn.functional.linear(x, each)[:, None] for each in weight)
        keys[:, :, position], values[:, :, position] = k, v
        # Each token sees only itself, so that the answer is exact.
        mask = torch.arange(64) == position[:, None]
        return torch.nn.functional.scaled_dot_product_attention(q, keys, values, mask)

    keys, values = torch.zeros(1, 1, 64, 8), torch.zeros(1, 1, 64, 8)
    buffers = {"weight": codes([3, 8, 8], low=-4, high=3).float(), "keys": keys, "values": values}
    calls = [
        [codes([1, len(at), 8], low=-2, high=2).float(), torch.tensor(at)]
        for at in ([0, 1, 2], [3])
    ]
    tokens = Dim("tokens", max=16)
    program = export(model, calls[0], [{1: tokens}, {0: tokens}], **buffers)
    edge = lowering.lower(program, VkqPartitioner(precision="fp16", gpus=["mali"]))
    return edge, [(args, model(*args, **buffers)) for args in calls]


def shared_state():
    """Two methods that share a buffer. Their weights are in a .ptd file."""

    def add(x, weight, total):
        total.add_(torch.nn.functional.linear(x, qd.dequantize_per_tensor(weight, 0.5, 0, *INT8)))
        return x * 2

    def read(x, weight, total):
        return total + x[:5]

    weight, total = codes([5, 8], low=-8, high=7), torch.arange(5.0)
    programs = {
        method.__name__: export(method, [torch.zeros(8)], weight=weight, total=total.clone())
        for method in (add, read)
    }
    name = f"v{FORMAT_VERSION}_shared_state"
    partitioner = VkqPartitioner(share_buffers=True, external_weights=name, gpus=["mali"])
    calls = [(method, [codes([8]).float()]) for method in (read, add, read, add, add, read)]
    answers = [(method.__name__, args, method(*args, weight, total)) for method, args in calls]
    return lowering.lower(programs, partitioner), answers


def checked_state():
    """A check with a message, whose status the write into the state heeds."""

    def model(x, total):
        total.add_(check(x, x >= 0, "{} is negative", x))
        return total * 2

    total = torch.arange(5)
    program = export(model, [torch.arange(5)], total=total.clone())
    calls = [[torch.randint(9, [5])] for _ in range(2)]
    edge = lowering.lower(program, VkqPartitioner(gpus=["mali"]))
    return edge, [(args, model(*args, total)) for args in calls]


def edited_kernels():
    """Two kernels of which one is stored as edits to the other, and a float of a size."""

    def model(x):
        return x * (x.shape[0] / 4), x.abs() + 1

    calls = [[codes([count]).float()] for count in (6, 3)]
    program = export(model, calls[0], [{0: Dim("length", max=8)}])
    edge = lowering.lower(program, VkqPartitioner(gpus=["mali"]))
    return edge, [(args, model(*args)) for args in calls]


def experts():
    def model(x, chosen, weight):
        return expert_linear(x, qd.dequantize_per_tensor(weight, 0.5, 0, *INT8), chosen, 8)

    weight, rows = codes([4 * 8, 32], low=-8, high=7), {0: Dim("rows", max=8)}
    calls = [[codes([count, 32]).float(), torch.randint(4, [count])] for count in (5, 1)]
    program = export(model, calls[0], [rows, rows], weight=weight)
    edge = lowering.lower(program, VkqPartitioner(gpus=["mali"]))
    return edge, [(args, model(*args, weight)) for args in calls]


if __name__ == "__main__":
    torch.manual_seed(0)
    edge, calls = globals()[sys.argv[1]]()
    path = Path(__file__).with_name(f"v{FORMAT_VERSION}_{sys.argv[1]}.pte")
    pte = edge.to_executorch()
    with path.open("xb") as file:
        file.write(pte.buffer)
    pte.write_tensor_data_to_file(path.parent)
    torch.save(calls, path.with_suffix(".pt"))
