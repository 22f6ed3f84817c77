"""The manual's reference of the Python API, from the docstrings. python -m tools.api_reference"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import vkq
import vkq.recipes
from tools.workspace import ROOT

PAGE = ROOT / "docs" / "reference" / "python-api.md"

_HEAD = """# Python API

Generated from the docstrings by `python -m tools.api_reference`.
The examples start with these imports.

```python
import torch
import vkq
from vkq import recipes
```
"""
_FIRST = ("export_pretrained", "Exported", "load", "Model", "pipeline", "export", "VkqPartitioner")
_SECTION = re.compile(r"^(Args|Attributes|Returns|Raises|Example):\n", re.MULTILINE)
_FOR_EXECUTORCH = ("VkqPartitioner", "VkqRecipeType")  # whose methods only ExecuTorch calls


def api_reference() -> str:
    parts = [_HEAD]
    for module in (vkq, vkq.recipes, vkq.nn):
        parts += [f"## {module.__name__}\n", f"{_text(module)}\n" if module is not vkq else ""]
        for name in _public_names(module):
            parts += _entries(f"{module.__name__}.{name}", getattr(module, name))
    return "\n".join(filter(None, parts))


def _public_names(module: ModuleType) -> list[str]:
    names = [each for each in module.__all__ if not inspect.ismodule(getattr(module, each))]
    return sorted(names, key=lambda name: (*_FIRST, name).index(name))


def _entries(name: str, item: Any) -> Iterator[str]:
    yield _entry("###", name, item)
    if not inspect.isclass(item) or item.__name__ in _FOR_EXECUTORCH:
        return
    for own, member in vars(item).items():
        is_public = own == "__call__" or not own.startswith("_")
        has_code = inspect.isfunction(member) or isinstance(member, property | classmethod)
        if is_public and has_code and member.__doc__:
            yield _entry("####", f"{item.__name__}.{own}", getattr(item, own))


def _entry(level: str, name: str, item: Any) -> str:
    is_made_by_vkq = name in ("vkq.Exported", "vkq.Model", "vkq.recipes.VkqRecipeType")
    call = "" if isinstance(item, property) or is_made_by_vkq else f"`{name}{_signature(item)}`\n\n"
    return f"{level} `{name}`\n\n{call}{_text(item)}\n"


def _signature(item: Any) -> str:
    """Returns the parameters with their defaults. Their types are in the package."""
    parameters = inspect.signature(item).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(bare))


def _text(item: Any) -> str:
    """Turns a docstring in Google's style into Markdown."""
    summary, *sections = _SECTION.split(inspect.cleandoc(item.__doc__))
    parts = [summary.strip()]
    for title, indented in zip(sections[::2], sections[1::2], strict=True):
        body = textwrap.dedent(indented).strip()
        if title == "Example":
            code = re.sub(r"(?m)^(>>>|[.]{3}) ?", "", body)
            parts.append(f"```python\n{code}\n```")
        elif title == "Returns":
            parts.append(f"**Returns:** {' '.join(body.split())}")
        else:
            items = (" ".join(each.split()).split(": ", 1) for each in re.split(r"\n(?=\S)", body))
            heading = "Argument" if title == "Args" else title
            rows = "".join(f"\n| `{name}` | {text} |" for name, text in items)
            parts.append(f"| {heading} | |\n|---|---|{rows}")
    return "\n\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(api_reference())
