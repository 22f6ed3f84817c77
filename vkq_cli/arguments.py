"""The command line. Nothing here imports PyTorch, so help and usage errors come at once."""

import argparse
from pathlib import Path
from typing import NoReturn

from vkq_cli.output import CommandError
from vkq_schemes import DEFAULT_SCHEME, SCHEMES


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see {self.prog} --help\n")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"must be a positive whole number, not '{text}'")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = _Parser(prog="vkq", description="Exports, examines and times models for Vulkan.")
    _add_common(parser, default=False)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
        _add_common(subparser, default=argparse.SUPPRESS)
        return subparser

    command("devices", "list the devices and the fast paths that each gets")

    export = command("export", "lower a model to a .pte, and list what stays on the CPU")
    _add_source(export)
    export.add_argument("-o", "--output", type=Path, help="default: the model's name, with .pte")
    export.add_argument(
        "--external-weights", action="store_true", help="put the weights in a .ptd beside the .pte"
    )
    export.add_argument(
        "--gpus",
        type=lambda text: text.replace(",", " ").split(),
        metavar="NAME,NAME",
        help="keep only the kernels for: adreno, mali, mobile, integrated, desktop, software",
    )
    export.add_argument("--etrecord", type=Path, help="write the record that the Inspector reads")
    export.add_argument(
        "--own-kernels",
        action="store_true",
        help="your application registers the CPU kernels that ExecuTorch lacks",
    )

    inspect = command("inspect", "show what a .pte holds; needs no device")
    inspect.add_argument("program", type=Path, metavar="MODEL.pte")
    inspect.add_argument("--steps", action="store_true", help="also list every step")

    verify = command("verify", "run the device beside eager, and name the first node that differs")
    _add_source(verify)
    _add_call(verify, "default: the program's example inputs")
    verify.add_argument("--tolerance", type=float, help="per node; default: 1e-4, or 2e-2 in fp16")

    # Abbreviations that scripts may use, and that --own-kernels and --token-type-ids share.
    export.add_argument("--o", dest="output", type=Path, help=argparse.SUPPRESS)
    verify.add_argument("--t", "--to", dest="tolerance", type=float, help=argparse.SUPPRESS)

    bench = command("bench", "time a .pte's load, its calls and each of its dispatches")
    _add_program(bench)
    _add_call(bench, "default: made up, at the largest exported shapes")
    bench.add_argument("--repeat", type=_positive, default=20, help="calls to time; default: 20")
    bench.add_argument("--trace", type=Path, help="write a trace that Perfetto opens")
    bench.add_argument("--etdump", type=Path, help="write the events for ExecuTorch's Inspector")

    tune = command("tune", "try each step's kernels on this device, and keep the fastest")
    _add_program(tune)
    _add_call(tune, "default: made up, at the largest and the smallest exported shapes")
    tune.add_argument(
        "--cache", type=Path, metavar="FOLDER", help="default: $VKQ_PIPELINE_CACHE, or ~/.cache/vkq"
    )
    return parser.parse_args()


def refuse_flags(options: argparse.Namespace, names: list[str], subject: str) -> None:
    for name in names:
        if getattr(options, name) is not None:
            raise CommandError(f"--{name.replace('_', '-')} does not apply to {subject}")


def _add_common(parser: argparse.ArgumentParser, default: object) -> None:
    parser.add_argument("--json", action="store_true", default=default, help="print JSON")
    parser.add_argument(
        "-v", "--verbose", action="store_true", default=default, help="show logs and tracebacks"
    )


def _add_program(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("program", type=Path, metavar="MODEL.pte")
    parser.add_argument("--method", default="forward", help="default: forward")
    parser.add_argument("--data", type=Path, help="its .ptd; default: the one beside the .pte")


def _add_source(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a .pt2 file, or a Hugging Face name or folder"
    )
    parser.add_argument(
        "--precision",
        choices=["fp32", "fp16"],
        default="fp32",
        help="of activations; default: fp32",
    )
    group = parser.add_argument_group("for a Hugging Face model")
    group.add_argument(
        "--scheme",
        type=lambda name: name.removeprefix("static").lstrip("-_ "),
        choices=[*SCHEMES, "int8", "float"],
        help=f"int8 is static, and needs --calibration; default: {DEFAULT_SCHEME}",
    )
    group.add_argument(
        "--calibration", type=Path, nargs="+", metavar="PATH", help="images, or folders of them"
    )
    group.add_argument("--max-tokens", type=_positive, help="in one call; default: 128")
    group.add_argument("--max-batch", type=_positive, help="of texts or images; default: 1")
    group.add_argument("--context", type=_positive, help="of a language model; default: 2048")
    group.add_argument(
        "--token-type-ids",
        action="store_true",
        default=None,
        help="give a text encoder this third input; default: derive it from the separators",
    )


def _add_call(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="FILE",
        help=f"the next input, as .npy or a scalar's value; {default}",
    )
    parser.add_argument("--device", help="an index or part of a name, from vkq devices")
