"""Runs one command, and turns any failure into one line."""

import contextlib
import gc
import importlib
import io
import json
import logging
import os
import sys
from collections.abc import Iterator, Sequence

from vkq._cli.arguments import check_quantizing_flags, parse_arguments
from vkq._cli.output import CommandError, writing_standard_output
from vkq._cli.paths import check_paths
from vkq._format.installed import runtime_library


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse_arguments(arguments)
    gc.set_threshold(50_000)  # export makes millions of small objects
    if getattr(options, "device", None):
        os.environ["VKQ_DEVICE"] = options.device
    try:
        with contextlib.redirect_stdout(sys.stderr) if options.verbose else _silenced():
            check_paths(options)
            check_quantizing_flags(options)
            command = importlib.import_module(f"vkq._cli.commands.{options.command}")
            if not options.verbose:
                runtime_library().vkq_private_mute_log()
            result = command.run(options)
        with writing_standard_output():
            if options.json:
                print(json.dumps(result, indent=2))
            else:
                command.show(result, options)
            sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        return 141
    except Exception as error:
        if options.verbose and not isinstance(error, CommandError):
            raise
        print(f"vkq: {_one_line(error)}", file=sys.stderr)
        return 2
    return 0 if result.get("ok", True) else 1


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """PyTorch and its companions say much that a user can do nothing about."""
    logging.disable(logging.CRITICAL)
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)


def _one_line(error: Exception) -> str:
    text = " ".join(str(error).split("\n\n")[0].split())
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, CommandError | ImportError | ValueError) and text:
        return text
    return f"{text[:400] or 'failed'} ({type(error).__name__}; --verbose shows more)"
