"""Runs one command, and turns any failure into one line."""

import contextlib
import gc
import importlib
import io
import json
import logging
import os
import sys
import traceback
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from vkq._cli.arguments import export_options, parse_arguments
from vkq._cli.output import with_flags, writing_standard_output
from vkq._files.folders import check_exists, check_readable
from vkq._format.installed import runtime_library
from vkq._models.checkpoints.finding import find_folder
from vkq._progress import show_progress_on


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse_arguments(arguments)
    gc.set_threshold(50_000)  # export makes millions of small objects
    if getattr(options, "device", None):
        os.environ["VKQ_DEVICE"] = options.device
    show_progress_on(sys.__stderr__)
    try:
        with contextlib.redirect_stdout(sys.stderr) if options.verbose else _silenced():
            _check_before_importing_pytorch(options)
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
        if options.verbose:
            traceback.print_exc()
        print(f"vkq: {with_flags(_one_line(error))}", file=sys.stderr)
        return 2
    finally:
        show_progress_on(None)
    return 0 if result.get("ok", True) else 1


def _check_before_importing_pytorch(options: Namespace) -> None:
    """Finds a mistyped name or flag at once."""
    given = vars(options)
    arrays = [Path(each) for each in given.get("input", []) if each.lower().endswith(".npy")]
    for path in filter(None, [*map(given.get, ["program", "data", "image"]), *arrays]):
        check_readable(path)
    if given.get("tokenizer"):
        check_exists(options.tokenizer)
    if "model" in given:
        export_options(options)
        find_folder(options.model)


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
    is_ours = type(error).__module__.startswith("vkq.")
    if (is_ours or isinstance(error, ImportError | ValueError)) and text:
        return text
    return f"{text[:400] or 'failed'} ({type(error).__name__}; --verbose shows more)"
