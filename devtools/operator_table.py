"""python -m devtools.operator_table: the ATen operators that have a lowering, for the docs."""

import textwrap

from vkq.backend.registry import LOWERINGS


def operator_table() -> str:
    names = sorted({name.split(".")[1] for name in LOWERINGS if name.startswith("aten.")})
    return textwrap.fill(", ".join(f"`{name}`" for name in names) + ".", 100)


if __name__ == "__main__":
    print(operator_table())
