"""Finds what the build produced. An editable install keeps it apart from the sources."""

import sys
from pathlib import Path


def built_file(name: str) -> Path:
    for folder in sys.modules["vkq"].__path__:
        if (path := Path(folder, name)).exists():
            return path
    raise ImportError(f"vkq is not built ({name} is missing): run `pip install .` or ./dev")
