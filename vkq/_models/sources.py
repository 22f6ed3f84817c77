"""From the MODEL of a command line to an exported program."""

import zipfile
from argparse import Namespace
from pathlib import Path

import torch

from vkq._cli.arguments import DECODER_FLAGS, QUANTIZING_FLAGS, refuse_flags
from vkq._cli.extras import needs_transformers
from vkq._cli.output import CommandError, stage
from vkq._models.traced import Exported, Method


def is_saved_program(path: Path) -> bool:
    return path.is_file() and path.suffix != ".gguf"


def load_source(options: Namespace) -> Exported:
    if is_saved_program(Path(options.model)):
        return _load_pt2(Path(options.model), options)
    with needs_transformers():
        from vkq._models.driver import export_pretrained

        with torch.no_grad():
            return export_pretrained(options)


def _load_pt2(path: Path, options: Namespace) -> Exported:
    flags = [
        "scheme",
        *QUANTIZING_FLAGS,
        "max_tokens",
        "max_batch",
        "max_seconds",
        *DECODER_FLAGS,
        "token_type_ids",
    ]
    refuse_flags(options, flags, "a .pt2 file, which is quantized and shaped before it is saved")
    not_a_program = f"{path}: is not a whole file from torch.export.save"
    if not zipfile.is_zipfile(path):
        raise CommandError(not_a_program)
    with stage(f"reading {path}"), path.open("rb") as file:
        try:
            program = torch.export.load(file)
        except Exception as error:
            cause = str(error).partition("\n")[0]
            raise CommandError(f"{not_a_program} that this PyTorch can read: {cause}") from error
    return Exported({"forward": Method(program, program.example_inputs)})
