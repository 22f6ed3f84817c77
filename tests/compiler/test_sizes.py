"""Run-time size expressions, against Python's own arithmetic."""

import operator
import random

import torch

from vkq.backend.ir import sizes
from vkq.backend.ir.sizes import Expression
from vkq.backend.ir.values import empty

OPERATIONS = {
    "Add": (operator.add, operator.add),
    "Subtract": (operator.sub, operator.sub),
    "Multiply": (operator.mul, operator.mul),
    "FloorDivide": (operator.floordiv, operator.floordiv),
    "Modulo": (operator.mod, operator.mod),
    "Minimum": (min, sizes.minimum),
    "Maximum": (max, sizes.maximum),
    "Equal": (operator.eq, sizes.equal),
    "LessEqual": (operator.le, sizes.at_most),
}


def evaluate(size, inputs):
    if isinstance(size, int):
        return size
    if size.opcode == "InputInteger":
        return inputs[size.a]
    return int(OPERATIONS[size.opcode][0](evaluate(size.a, inputs), evaluate(size.b, inputs)))


def test_property_simplification_keeps_values_and_bounds():
    chance = random.Random(0)
    for _ in range(500):
        inputs = [chance.randint(0, 20), chance.randint(0, 20)]
        pool = [(Expression("InputInteger", i, 0, 0, 20), inputs[i]) for i in range(2)]
        pool += [(n, n) for n in (0, 1, 4, 8, -3)]
        for _ in range(12):
            name, (plain, symbolic) = chance.choice(list(OPERATIONS.items()))
            (a, x), (b, y) = chance.choice(pool), chance.choice(pool)
            if name in ("FloorDivide", "Modulo") and y <= 0:
                continue
            size, value = symbolic(a, b), int(plain(x, y))
            assert evaluate(size, inputs) == value
            assert sizes.lower_bound(size) <= value <= sizes.upper_bound(size)
            pool.append((size, value))


def test_products_have_one_form():
    a, b = (Expression("InputSize", 0, d, 0, 9) for d in range(2))
    assert (a * 4) * (b * 2) == b * (8 * a)
    assert a * b * 8 // (b * 4) == 2 * a
    assert a * 8 % 4 == 0


def test_one_graphs_bounds_do_not_size_the_next_graphs_memory():
    shapes = [[Expression("InputSize", 0, 0, 1, bound)] for bound in (8, 800)]
    assert [empty(shape, torch.float32).storage.capacity for shape in shapes] == [32, 3200]
