"""From the MODEL of a command line to an exported program."""

import zipfile
from argparse import Namespace
from pathlib import Path

import torch

from vkq_cli.arguments import refuse_flags
from vkq_cli.exported import Exported
from vkq_cli.files import check_readable
from vkq_cli.output import CommandError, stage


def load_source(options: Namespace) -> Exported:
    path = Path(options.model)
    if path.is_file() or path.suffix == ".pt2":
        return _load_pt2(path, options)
    try:
        from vkq_cli.hugging_face.export import export_pretrained
    except ModuleNotFoundError as error:
        advice = "pip install 'transformers>=5,<6' pillow"
        raise CommandError(f"a Hugging Face model needs {error.name}: {advice}") from error
    with torch.no_grad():
        return export_pretrained(options)


def _load_pt2(path: Path, options: Namespace) -> Exported:
    check_readable(path)
    flags = ["scheme", "calibration", "max_tokens", "max_batch", "context", "token_type_ids"]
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
    return Exported(program, program.example_inputs)
