"""The manual's table of model families. python -m tools.family_table rewrites it."""

from tools.families import KINDS
from tools.workspace import ROOT

PAGE = ROOT / "docs" / "reference" / "models.md"


def family_table() -> str:
    rows = ["| Kind | Family | Also run with these real weights |\n", "|---|---|---|\n"]
    for kind, families in KINDS.items():
        for family in families:
            checkpoint = f"`{family.checkpoint}`" if family.checkpoint else "-"
            rows.append(f"| {kind} | {family.name} | {checkpoint} |\n")
    return "".join(rows)


if __name__ == "__main__":
    paragraphs = PAGE.read_text().split("\n\n")
    table = family_table().rstrip()
    PAGE.write_text(
        "\n\n".join(table if p.startswith("| Kind | Family") else p for p in paragraphs)
    )
