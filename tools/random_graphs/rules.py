"""Each rule adds a few lines. Most write a pattern that a pass looks for, or nearly that one."""

import contextlib
import re

import torch

from tools.random_graphs.draft import Draft, Unsuitable
from tools.random_graphs.program import Program


def random_program(seed: int) -> Program:
    draft = Draft(seed)
    rules = [*draft.random.sample(_RULES, 4), _view, _arithmetic]
    for _ in range(60):
        if len(draft.program.lines) < 16:
            with contextlib.suppress(Unsuitable):
                draft.random.choice(rules)(draft)
    program = draft.program
    words = re.findall(r"\w+", "\n".join(program.lines))
    unread = [name for name in draft.values[2:] if words.count(name) == 1]
    program.outputs = list(dict.fromkeys([*unread, draft.random.choice(draft.values)]))
    program.buffers = {name: each for name, each in program.buffers.items() if name in words}
    return program


def _maybe_rearranged(draft: Draft, x: str) -> str:
    """A near miss: now and then the same shape, with its elements in other places."""
    d = draft.axis(x)
    others = [
        f"{x}.flip({d})",
        f"{x}.transpose({d}, -1).reshape({x}.shape)",
        f"{x}.transpose({d}, -1).contiguous().transpose({d}, -1)",
        f"{x}.narrow({d}, 0, 1).expand_as({x})",
    ]
    return draft.random.choice(others) if draft.random.random() < 0.2 else x


def _view(draft: Draft) -> None:
    x = draft.pick(floats=False)
    d, e = sorted([draft.axis(x), draft.axis(x)])
    cut = ":, " * d + draft.random.choice(["1:", ":-1", "::2", "1::3", ":4", "0", "-1", "None"])
    views = [f"{x}[{cut}]", f"{x}[{cut}]", f"{x}.transpose({d}, {e})", f"{x}.flatten({d}, {e})"]
    views += [f"{x}.unflatten({d}, (2, -1))", f"{x}.flip({d})", f"{x}.roll(1, {d})"]
    draft.add(draft.random.choice(views))


def _arithmetic(draft: Draft) -> None:
    x = draft.pick(floats=False)
    shape = [draft.random.choice([size, 1]) for size in draft.shape(x)[draft.axis(x) :]]
    y = draft.random.choice([draft.pick(floats=False), draft.floats(*shape), "3"])
    x = _maybe_rearranged(draft, x)
    forms = [f"{x} + {y}", f"{y} - {x}", f"{x} * {y}", f"torch.where({x} > {y}, {x}, {y})"]
    forms += [f"{x}.relu()", f"{x}.tanh()", f"F.silu({x})", f"-{x}", f"{x} / 7", f"{x} < {y}"]
    draft.add(draft.random.choice(forms))


def _integers(draft: Draft) -> None:
    dtype = draft.random.choice(["int8", "uint8", "int16", "int32", "int64"])
    x = draft.add(f"({draft.pick()} * 3).int().to(torch.{dtype})")
    forms = [f"{x} * 77", f"{x} // 3", f"{x} % 5", f"{x} == -1", f"~{x}", f"{x}.float() / 2"]
    draft.add(draft.random.choice([*forms, f"100 // ({x}.long().abs() + 1)"]))


def _assembly(draft: Draft) -> None:
    x = draft.pick(floats=False)
    parts, d = f"[{x}, {_maybe_rearranged(draft, x)} * 2]", draft.axis(x)
    amounts = [draft.random.choice([-1, 0, 1, 4]) for _ in range(draft.random.choice([2, 4]))]
    forms = [f"torch.cat({parts}, {d})", f"torch.stack({parts}, {d})", f"F.pad({x}, {amounts})"]
    draft.add(draft.random.choice(forms))


def _reduction(draft: Draft) -> None:
    x = draft.pick(floats=False)
    d, keep = draft.axis(x), draft.random.choice([True, False])
    forms = [f"{x}.{name}({d}, {keep})" for name in ("sum", "mean", "amax", "argmin")]
    draft.add(draft.random.choice([*forms, f"{x}.cumsum({d})", f"{x}.softmax({d})"]))


def _norm(draft: Draft) -> None:
    x = draft.pick()
    n, d = draft.shape(x)[-1], draft.random.choice([-1, -1, -1, draft.axis(x)])
    mean = f"({_maybe_rearranged(draft, x)} * {x}).abs().mean({d}, True)"
    mean = draft.random.choice([mean, *[f"{x}.pow(2).mean({d}, True)"] * 3])
    forms = [f"{x} * torch.rsqrt({mean} + 0.01)"] * 2 + [f"F.layer_norm({x}, [{n}], eps=0.01)"]
    normed = draft.add(draft.random.choice(forms))
    draft.add(f"{_maybe_rearranged(draft, normed)} * {draft.floats(n)}")


def _weight(draft: Draft, *shape: int) -> str:
    bound = draft.random.choice([2, 8, 128])
    groups = 2 if len(shape) == 2 and shape[1] % 8 == 0 and draft.random.random() < 0.5 else 1
    lowest = draft.random.choice([-bound, -bound, 0, 1 - bound // 2])  # some are off centre
    codes = draft.integers(shape, lowest, bound, torch.int8)
    scales = draft.floats(shape[0], groups, *[1] * (len(shape) - 2))
    quantized = f"decoded({codes}, {scales}.abs() / {bound})"
    return draft.random.choice([quantized, quantized, draft.floats(*shape)])


def _maybe_quantized(draft: Draft, x: str) -> str:
    forms = [x, f"per_token({x})", f"round_trip({x}, 0.13, {draft.random.randint(-9, 9)})"]
    return draft.add(draft.random.choice(forms))


def _linear_layers(draft: Draft) -> None:
    x = _maybe_quantized(draft, draft.pick())
    for _ in range(draft.random.choice([1, 1, 3])):
        n, k = draft.random.choice([3, 4, 8, 36]), draft.shape(x)[-1]
        bias = draft.random.choice(["None", draft.floats(n)])
        draft.add(f"F.linear({_maybe_rearranged(draft, x)}, {_weight(draft, n, k)}, {bias})")


def _convolution(draft: Draft) -> None:
    x = draft.pick([4])
    channels, amounts = draft.shape(x)[1], [draft.random.choice([0, 1, 2]) for _ in range(4)]
    x = _maybe_quantized(draft, draft.random.choice([x, f"F.pad({x}, {amounts})"]))
    groups, size = draft.random.choice([1, channels]), draft.random.choice([1, 2, 3])
    weight = _weight(draft, draft.random.choice([1, 2]) * channels, channels // groups, size, size)
    stride, padding = draft.random.choice([1, 2]), draft.random.choice([0, 1])
    forms = [f"F.conv2d({x}, {weight}, None, {stride}, {padding}, 1, {groups})"] * 3
    draft.add(draft.random.choice([*forms, f"F.max_pool2d({x}, 2)", f"F.avg_pool2d({x}, 2, 1)"]))


def _attention(draft: Draft) -> None:
    x = draft.pick([4])
    n = draft.shape(x)[-1] // 2
    halves = draft.random.choice([f"-{x}[..., {n}:], {x}[..., :{n}]", f"{x}[..., :{n}], " * 2])
    query = draft.add(f"{x} + torch.cat([{halves}], -1) * {draft.floats(2 * n)}")
    key = f"{x}[:, :1, None].expand(-1, -1, {draft.shape(x)[1]}, -1, -1).flatten(1, 2)"
    keys = f"{key}, {_maybe_rearranged(draft, x)}"
    causal = draft.random.choice([True, False])
    draft.add(f"F.scaled_dot_product_attention({query}, {keys}, is_causal={causal})")


def _next_token(draft: Draft) -> None:
    x = draft.pick([4])
    batch, heads, _, n = draft.shape(x)
    projected = draft.add(f"F.linear({x}[:, :, :1], {_weight(draft, 24, n)})")
    q, k, v = (f"{projected}[..., {first}:{first + 8}]" for first in (0, 8, 16))
    cos, sin = draft.floats(8), draft.floats(8)
    if draft.random.random() < 0.7:
        q, k = (
            f"({t} * {cos} + torch.cat([-{t}[..., 4:], {t}[..., :4]], -1) * {sin})" for t in (q, k)
        )
    keys, values = (draft.floats(batch, heads, 40, 8) for _ in range(2))
    index = draft.integers([1], -40, 40, torch.int64)
    draft.run(f"{keys}[:, :, {index}] = {k}")
    draft.run(f"{values}[:, :, {index}] = {_maybe_rearranged(draft, draft.add(v))}")
    draft.add(f"F.scaled_dot_product_attention({q}, {keys}, {values})")


def _lookup(draft: Draft) -> None:
    x = draft.pick()
    indices = draft.add(f"{x}.argmax(-1)")
    draft.add(f"F.embedding({indices}, {_weight(draft, draft.shape(x)[-1], 8)})")


def _state(draft: Draft) -> None:
    x = draft.pick([2, 3, 4])
    row = draft.shape(x)[1:]
    cache, index = draft.floats(3, *row), draft.integers([1], 0, 3, torch.int64)
    writes = [f"{cache}[{index}] = {x}[:1]", f"{cache}[1] = {x}[0]", f"{cache}.add_({x}[:1])"]
    writes += [f"{cache}.copy_({cache}.flip(0))", f"{cache}.copy_({cache}[1].clone())"]
    for _ in range(draft.random.choice([1, 2, 3])):
        draft.run(draft.random.choice(writes))
        draft.add(f"{cache}.clone()")


def _on_the_cpu(draft: Draft) -> None:
    draft.add(f"{draft.pick()}.atan()")


_RULES = [
    _integers,
    _assembly,
    _reduction,
    _norm,
    _linear_layers,
    _convolution,
    _attention,
    _next_token,
    _lookup,
    _state,
    _on_the_cpu,
]
