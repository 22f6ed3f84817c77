"""Static checks. spirv-val runs on every kernel as part of the build."""

import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.workspace import BUILD, HOME, ROOT, run

# The folders of runtime/src. Each may include only from itself and from those before it.
_RUNTIME_LAYERS = ["base", "plan", "program", "spirv", "vulkan", "executor", "api", "executorch"]
_TARGETS = [("vkq-objects", "src"), ("vkq-run", "runner")]


def lint() -> None:
    run("ruff", "check")
    run("ruff", "format", "--check")
    run("lint-imports", "--no-cache")
    _check_runtime_layers()
    run("mypy")
    folders = ["android", "examples", "runtime", "tests", "tools"]
    written = [path for folder in folders for path in (ROOT / folder).rglob("*.[ch]*")]
    written = [path for path in written if path.suffix in (".c", ".cpp", ".h", ".hpp")]
    run("clang-format", "--dry-run", "--Werror", *(p for p in written if "generated" not in p.stem))

    commands = json.loads((BUILD / "compile_commands.json").read_text())
    units = [_joined(target, ROOT / "runtime" / folder, commands) for target, folder in _TARGETS]
    (HOME / "compile_commands.json").write_text(json.dumps(units))
    with ThreadPoolExecutor() as pool:
        checks = [pool.submit(run, "clang-tidy", "--quiet", "-p", HOME, u["file"]) for u in units]
    for check in checks:
        check.result()


def _check_runtime_layers() -> None:
    for depth, layer in enumerate(_RUNTIME_LAYERS):
        for path in (ROOT / "runtime" / "src" / layer).iterdir():
            included = re.findall(r'#include "(\w+)/', path.read_text())
            if above := set(included) & set(_RUNTIME_LAYERS[depth + 1 :]):
                sys.exit(f"{path} includes from a layer above its own: {', '.join(sorted(above))}")


def _joined(target: str, folder: Path, commands: list[dict[str, str]]) -> dict[str, str]:
    """A folder's sources as one file, with the flags of the unit that CMake makes of most."""
    sources, unit = sorted(folder.rglob("*.cpp")), HOME / f"{folder.name}.cpp"
    unit.write_text("".join(f'#include "{path}"  // NOLINT\n' for path in sources))
    entry = next(each for each in commands if f"/{target}.dir/Unity/" in each["file"])
    return entry | {
        "file": str(unit),
        "command": entry["command"].replace(entry["file"], str(unit)),
    }
