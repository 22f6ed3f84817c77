"""From what a caller names, a checkpoint or a saved program, to its traced methods."""

import zipfile
from pathlib import Path

import torch

from vkq._errors import first_line, needs_models_extra
from vkq._models.checkpoints.finding import find_folder
from vkq._models.options import QUANTIZING, SHAPING, ExportOptions
from vkq._models.traced import Method, Traced
from vkq._progress import stage


def trace_source(name: str, options: ExportOptions) -> Traced:
    path = Path(name)
    if path.is_file() and path.suffix != ".gguf":
        find_folder(name)  # which refuses a .pte
        return _load_pt2(path, options)
    with needs_models_extra():
        from vkq._models.driver import trace_checkpoint

        return trace_checkpoint(name, options)


def _load_pt2(path: Path, options: ExportOptions) -> Traced:
    subject = "a .pt2 file, which is quantized and shaped before it is saved"
    options.refuse(
        ["task", "leave_out", "scheme", "int8_activations", *QUANTIZING, *SHAPING], subject
    )
    not_a_program = f"{path}: is not a whole file from torch.export.save"
    if not zipfile.is_zipfile(path):
        raise ValueError(not_a_program)
    with stage(f"reading {path}"), path.open("rb") as file:
        try:
            program = torch.export.load(file)
        except Exception as error:
            cause = first_line(error)
            raise ValueError(f"{not_a_program} that this PyTorch can read: {cause}") from error
    return Traced({"forward": Method(program, program.example_inputs)})
