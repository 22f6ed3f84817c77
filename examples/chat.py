"""Chats with SmolLM2-135M-Instruct. The whole model and its KV cache live in one delegate."""

import argparse
import io
import sys
from pathlib import Path

from vkq._cli.main import main as vkq
from vkq._format.schemes import DEFAULT_SCHEME, SCHEMES

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("messages", nargs="*", help="what to say (default: each line of the input)")
    parser.add_argument("--scheme", choices=SCHEMES, default=DEFAULT_SCHEME)
    parser.add_argument("--max-tokens", default="200", help="in each answer")
    options = parser.parse_args()

    program = Path("out", f"smollm2-{options.scheme}.pte")
    if not program.exists():
        program.parent.mkdir(exist_ok=True)
        flags = ["--scheme", options.scheme, "--logits", "last", "-o", str(program)]
        if status := vkq(["export", MODEL, *flags]):
            return status
    if options.messages:  # `vkq generate` reads a message from each line
        sys.stdin = io.StringIO("\n".join(" ".join(each.split()) for each in options.messages))
    return vkq(["generate", str(program), "--max-new-tokens", options.max_tokens])


if __name__ == "__main__":
    sys.exit(main())
