"""An ExecuTorch delegate that runs quantized PyTorch models on any Vulkan GPU.

Importing it registers the backend and vkq's operators. The public names are in `_api.py`.
"""

import sys
from pathlib import Path


def _is_the_command() -> bool:
    """Whether this process is `vkq ...` or `python -m vkq ...`."""
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":  # as it is while Python looks for the module that it was given
        program = sys.orig_argv[-len(sys.argv)]
    return Path(program).name in ("vkq", "vkq.exe")


# Importing PyTorch takes seconds, so the command leaves that to the subcommands that need it.
if not _is_the_command():
    from vkq._api import *  # noqa: F403
    from vkq._api import __all__ as __all__
