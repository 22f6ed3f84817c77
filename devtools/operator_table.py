"""python -m devtools.operator_table: rewrites the docs' table of operators from the lowerings."""

from collections import defaultdict

from devtools.workspace import ROOT
from vkq.backend.frontend.registry import all_lowerings

PAGE = ROOT / "docs" / "supported-operators.md"

_INTRODUCTION = """# Supported operators

Generated from the lowerings by `python -m devtools.operator_table`. An operator that decomposes to
these is delegated too. [Operators](operators.md) gives the formulas and the refused forms.

| Namespace | Operator | Overloads |
|---|---|---|
"""


def operator_table() -> str:
    overloads = defaultdict(list)
    for name in sorted(
        name for name in all_lowerings() if "." in name
    ):  # the rest is size arithmetic
        namespace, operator, overload = [*name.split("."), "default"][:3]
        overloads[namespace, operator].append(overload)
    rows = (f"| {n} | `{o}` | {', '.join(each)} |\n" for (n, o), each in overloads.items())
    return _INTRODUCTION + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(operator_table())
