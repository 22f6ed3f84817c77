"""Chats with SmolLM2-135M-Instruct. The whole model and its KV cache live in one delegate."""

import argparse
import sys
from pathlib import Path

import vkq

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("texts", nargs="*", help="what to say (default: each line of the input)")
parser.add_argument("--scheme", default="8da4w")
options = parser.parse_args()

path = Path(f"out/smollm2-{options.scheme}.pte")
if not path.exists():
    path.parent.mkdir(exist_ok=True)
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    vkq.export_pretrained(name, scheme=options.scheme, logits="last").save(path)

model, messages = vkq.load(path), []
for text in filter(str.strip, options.texts or sys.stdin):
    messages.append({"role": "user", "content": text.strip()})
    answer = ""
    for piece in model.stream(messages, max_new_tokens=200):
        print(piece, end="", flush=True)
        answer += piece
    print()
    messages.append({"role": "assistant", "content": answer})
