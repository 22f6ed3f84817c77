"""Static checks. spirv-val runs on every kernel as part of the build."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count

from devtools.workspace import BUILD, HOME, ROOT, run


def lint() -> None:
    run("ruff", "check")
    run("ruff", "format", "--check")
    run("mypy")
    sources = sorted((ROOT / "runtime").rglob("*.cpp"))
    others = [*(ROOT / "runtime").rglob("*.h"), *(ROOT / "examples").rglob("*.cpp")]
    others += [*(ROOT / "tests").rglob("*.cpp"), *(ROOT / "tests").rglob("*.h")]
    run("clang-format", "--dry-run", "--Werror", *sources, *others)

    # clang cannot read GCC's precompiled header.
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    for entry in commands:
        entry["command"] = re.sub(r"-include \S*cmake_pch\S*", "", entry["command"])
    (HOME / "compile_commands.json").write_text(json.dumps(commands))
    with ThreadPoolExecutor(cpu_count()) as pool:
        checks = [pool.submit(run, "clang-tidy", "--quiet", "-p", HOME, path) for path in sources]
    for check in checks:
        check.result()
