"""Finds the files of installed packages without importing them."""

import ctypes
import os
import shutil
import sys
import sysconfig
from functools import cache
from importlib.util import find_spec
from pathlib import Path

_LIBRARIES = {"darwin": "lib/libvkq.dylib", "win32": "lib/vkq.dll"}


def package_file(package: str, name: str) -> Path:
    """An editable install keeps what the build produced apart from the sources."""
    spec = find_spec(package)
    for folder in (spec and spec.submodule_search_locations) or ():
        if (path := Path(folder, name)).exists():
            return path
    raise ImportError(f"{package} is not built ({name} is missing): run `pip install .` or ./dev")


def runner_path() -> str:
    """Returns that of the program `vkq-run`."""
    folders = [Path(sys.argv[0]).parent, sysconfig.get_path("scripts"), os.environ.get("PATH", "")]
    found = shutil.which("vkq-run", path=os.pathsep.join(map(str, folders)))
    if found is None:
        raise ImportError("vkq-run is missing: install vkq again")
    return os.path.abspath(found)


@cache
def runtime_library() -> ctypes.CDLL:
    """Loading it registers the backend with ExecuTorch."""
    library = ctypes.CDLL(str(package_file("vkq", _LIBRARIES.get(sys.platform, "lib/libvkq.so"))))
    for function in (library.vkq_last_error, library.vkq_devices, library.vkq_selected_device):
        function.restype = ctypes.c_char_p
    library.vkq_private_check_plan.restype = ctypes.c_bool
    library.vkq_private_watch_log()
    return library
