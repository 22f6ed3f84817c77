"""The command line. Nothing here imports PyTorch, so help and usage errors come at once."""

import argparse
import math
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import NoReturn

from vkq._files.companions import weights_of
from vkq._format.schemes import CAUTIOUS_SCHEME, DEFAULT_SCHEME, KV_CACHES, LOGITS, WEIGHT_BITS
from vkq._format.tasks import TASKS
from vkq._models.options import ALL_SCHEMES, ExportOptions


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see {self.prog} --help\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib import metadata  # which is slow to import

        print(f"vkq {metadata.version('vkq')}")
        parser.exit()


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"must be a positive whole number, not '{text}'")
    return int(text)


def _image_size(text: str) -> tuple[int, int]:
    height, _, width = text.lower().partition("x")
    if not (height + width).isdecimal() or not height or text[-1] in "xX":
        raise argparse.ArgumentTypeError(f"must be such as 224 or 480x640, not '{text}'")
    return _positive(height), _positive(width or height)


def _number(accepts: Callable[[float], bool], wanted: str) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not (math.isfinite(float(text)) and accepts(float(text))):
            raise argparse.ArgumentTypeError(f"must be {wanted}, not '{text}'")
        return float(text)

    return number


def parse_arguments(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = _Parser(prog="vkq", description="Exports, runs, examines and times models for Vulkan.")
    _add_common(parser, default=False)
    parser.add_argument(
        "--version",
        action=_Version,
        nargs=0,
        default=argparse.SUPPRESS,
        help="print the version, and exit",
    )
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
    verify.add_argument("--method", help="of a model that has several; default: each in turn")
    verify.add_argument("--tolerance", type=float, help="per node; default: 1e-4, or 2e-2 in fp16")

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
    _add_run(command("run", "print a model's answer for a text, an image or a recording"))
    _add_generate(
        command("generate", "stream a model's answer, chat with it, or transcribe speech")
    )
    options, rest = parser.parse_known_args(arguments)
    # argparse gives up on an optional prompt once a flag has come between it and the file.
    if rest and getattr(options, "prompt", "") is None and not rest[0].startswith("-"):
        options.prompt = rest.pop(0)
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return options


def export_options(options: argparse.Namespace) -> ExportOptions:
    """Returns the flags of `vkq export` or `vkq verify`, as the library takes them."""
    names = {each.name for each in fields(ExportOptions)}
    return ExportOptions(**{name: value for name, value in vars(options).items() if name in names})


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
        "model", metavar="MODEL", help="a .pt2 or .gguf file, or a Hugging Face name or folder"
    )
    parser.add_argument(
        "--precision",
        choices=["fp32", "fp16"],
        default="fp32",
        help="of activations; default: fp32",
    )
    group = parser.add_argument_group("for a Hugging Face model")
    group.add_argument(
        "--task",
        choices=TASKS,
        metavar="NAME",
        help=f"picks the head: {', '.join(TASKS)}; default: the one that the checkpoint names",
    )
    group.add_argument(
        "--leave-out",
        action="append",
        metavar="NAME",
        help="a part that the file may do without, such as vision_tower; repeatable",
    )
    group.add_argument(
        "--scheme",
        choices=ALL_SCHEMES,
        help=f"int8 is static, and needs --calibration; default: {DEFAULT_SCHEME}, "
        f"or {CAUTIOUS_SCHEME} for detectors and Whisper, with the costliest layers widened",
    )
    calibration = group.add_mutually_exclusive_group()
    calibration.add_argument(
        "--calibration",
        type=Path,
        nargs="+",
        metavar="PATH",
        help="texts, images or audio files, or folders of them; default: vkq's own passages",
    )
    calibration.add_argument(
        "--no-calibration", action="store_true", help="faster, and less accurate"
    )
    group.add_argument(
        "--embedding-bits",
        type=int,
        choices=WEIGHT_BITS,
        help="of embeddings, and of a head that is tied to one; default: the scheme's",
    )
    group.add_argument(
        "--int8-activations",
        action="store_true",
        help="for a GGUF, GPTQ or AWQ checkpoint: faster prompts, and a little less accurate",
    )
    group.add_argument("--group-size", type=_positive, help="weights with one scale; default: 32")
    group.add_argument(
        "--skip",
        action="append",
        metavar="NAME",
        help="keep these layers in float, such as lm_head, layers.0 or 'mlp.down*'; repeatable",
    )
    group.add_argument(
        "--max-tokens", type=_positive, help="in one call; default: 128, or 512 for T5's kind"
    )
    group.add_argument("--max-batch", type=_positive, help="of texts or images; default: 1")
    group.add_argument("--max-seconds", type=_positive, help="of audio in one call; default: 10")
    group.add_argument(
        "--image-size",
        type=_image_size,
        metavar="HEIGHTxWIDTH",
        help="or one side, of the images that the file takes; default: its processor's own sizes",
    )
    group.add_argument(
        "--context", type=_positive, help="of a decoder; default: 2048, or 448 after an encoder"
    )
    group.add_argument(
        "--kv-cache",
        choices=KV_CACHES,
        help="of a language model; default: fp16, if its values fit",
    )
    group.add_argument("--logits", choices=LOGITS, help="of a call's tokens; default: all")
    group.add_argument(
        "--token-type-ids",
        action="store_true",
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


def _add_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tokenizer", type=Path, metavar="FOLDER", help="default: MODEL.tokenizer")
    parser.add_argument("--data", type=Path, help="its .ptd; default: the one beside the .pte")
    parser.add_argument("--device", help="an index or part of a name, from vkq devices")


def _add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("program", type=Path, metavar="MODEL.pte")
    parser.add_argument(
        "given",
        metavar="INPUT",
        help="a text, a .txt or .md file, - for standard input, an image or a recording",
    )
    parser.add_argument("--prompt-name", metavar="NAME", help="of a sentence encoder's prompts")
    parser.add_argument("--pair", metavar="TEXT", help="a second text, as for a reranker")
    parser.add_argument(
        "--labels", nargs="+", metavar="LABEL", help="among which a model such as CLIP chooses"
    )
    parser.add_argument(
        "--threshold",
        type=_number(lambda x: 0 <= x <= 1, "from 0 to 1"),
        help="the least score of a box; default: 0.5",
    )
    parser.add_argument("--draw", type=Path, metavar="OUT.png", help="draw the boxes on the image")
    _add_files(parser)


def _add_generate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("program", type=Path, metavar="MODEL.pte")
    parser.add_argument(
        "prompt", nargs="?", help="a text, or a speech model's audio file; default: chat"
    )
    parser.add_argument("-i", "--interactive", action="store_true", help="chat on after the prompt")
    parser.add_argument("--image", type=Path, help="for a vision-language model to look at")
    parser.add_argument("--language", help="of the speech, such as en; default: detect it")
    parser.add_argument("--system", metavar="TEXT", help="the system message")
    parser.add_argument(
        "--raw", action="store_true", help="continue the text, with no chat template"
    )
    parser.add_argument(
        "-n", "--max-new-tokens", type=_positive, help="default: the model's own limit, or 256"
    )
    _add_files(parser)
    group = parser.add_argument_group("sampling")
    group.add_argument(
        "--temperature",
        type=_number(lambda x: x >= 0, "0 or more"),
        help="default: 0, the likeliest token. With --top-k or --top-p, the model's own, or 1",
    )
    group.add_argument("--top-k", type=_positive, help="draw from so many of the likeliest tokens")
    group.add_argument(
        "--top-p",
        type=_number(lambda x: 0 < x <= 1, "above 0 and at most 1"),
        help="draw from the likeliest tokens that have this probability together",
    )
    group.add_argument(
        "--repetition-penalty", type=_number(lambda x: x > 0, "above 0"), help="such as 1.1"
    )
    group.add_argument("--seed", type=int, help="default: a new one each time")


def runner_arguments(options: argparse.Namespace) -> list[str | Path]:
    """Returns the arguments that name the file and the method to vkq-run."""
    data = weights_of(options.program, options.data)
    method = [options.program.absolute(), "--method", options.method]
    return [*method, f"--data={data}"] if data else method
