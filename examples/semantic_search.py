"""A small semantic search with all-MiniLM-L6-v2, quantized by torchao and run in one delegate."""

import argparse
from typing import Any

import torch
from torch.export import Dim
from transformers import AutoModel, AutoTokenizer

import vkq
from examples.running import load, relative_error
from vkq.recipes import SCHEMES, quantize

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
DOCUMENTS = [
    "Knead the dough for ten minutes, then let it rise somewhere warm.",
    "A flat tyre is easiest to patch once the tube is out and dry.",
    "Jupiter has dozens of moons, and Ganymede is the largest.",
    "Eight-bit weights take a quarter of the memory of floats.",
    "The night train reaches the coast a little after dawn.",
]


class SentenceEncoder(torch.nn.Module):
    """The mean of a sentence's tokens, at unit length."""

    def __init__(self) -> None:
        super().__init__()
        self.bert = AutoModel.from_pretrained(MODEL).eval()

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        hidden = self.bert(tokens, mask).last_hidden_state
        return torch.nn.functional.normalize((hidden * mask[..., None]).sum(1), dim=1)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query", nargs="?", default="repairing a bicycle puncture")
    parser.add_argument("--scheme", choices=SCHEMES, default="8da4w")
    options = parser.parse_args()
    tokenizer: Any = AutoTokenizer.from_pretrained(MODEL)
    texts = tokenizer(
        [options.query, *DOCUMENTS],
        padding=True,
        truncation=True,
        max_length=256,
        return_tensors="pt",
    )
    args = texts.input_ids, texts.attention_mask

    model = SentenceEncoder()
    floating = model(*args)
    eager = quantize(model, options.scheme)(*args)
    sizes = {0: Dim("sentences", max=8), 1: Dim("tokens", max=256)}
    (vectors,) = load(vkq.export(model, args, dynamic_shapes=(sizes, sizes)))(*args)

    print(f"from quantized eager: {relative_error(vectors, eager):.2g}")
    print(f"quantized eager from float: {relative_error(eager, floating):.2g}\n\n{options.query}")
    for score, document in sorted(zip((vectors[1:] @ vectors[0]).tolist(), DOCUMENTS, strict=True))[
        ::-1
    ]:
        print(f"  {score:5.2f}  {document}")


if __name__ == "__main__":
    main()
