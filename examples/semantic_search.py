"""Ranks a few documents by their likeness to a query, with all-MiniLM-L6-v2."""

import argparse
from pathlib import Path

import vkq

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
DOCUMENTS = [
    "Knead the dough for ten minutes, then let it rise somewhere warm.",
    "A flat tyre is easiest to patch once the tube is out and dry.",
    "Jupiter has dozens of moons, and Ganymede is the largest.",
    "Eight-bit weights take a quarter of the memory of floats.",
    "The night train reaches the coast a little after dawn.",
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query", nargs="?", default="repairing a bicycle puncture")
    parser.add_argument("--scheme", default="8da4w")
    options = parser.parse_args()

    Path("out").mkdir(exist_ok=True)
    model = vkq.load(vkq.export_pretrained(MODEL, scheme=options.scheme).save("out/minilm.pte"))
    scores = model.embed(DOCUMENTS) @ model.embed(options.query)
    for index in scores.argsort(descending=True):
        print(f"{scores[index]:5.2f}  {DOCUMENTS[index]}")
