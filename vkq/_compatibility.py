"""Refuses an ExecuTorch that the runtime library was not made for, before it can crash."""

from executorch.version import __version__

if __version__.split(".")[:2] not in (["1", "5"], ["1", "6"]):
    raise ImportError(
        f"vkq works with ExecuTorch 1.5 and 1.6, and {__version__} is installed: "
        "pip install 'executorch>=1.5.1,<1.7'"
    )
