"""Embedding tables: time against the table's size, file size, and what optimized ranges gain."""

from collections.abc import Iterator

import torch
import torchao.prototype.quantization.codebook_coreml  # noqa: F401
from transformers import AutoModel

import vkq
from tools.benchmarks.measure import Run, alternate
from tools.benchmarks.peers import Function, execute_timer

_COLUMNS = 128
_embed, _qd = torch.nn.functional.embedding, torch.ops.quantized_decomposed


def _tables(rows: int) -> Iterator[tuple[str, torch.nn.Module, int]]:
    """A name, a module, and the bytes of its packed weights."""
    codes = torch.randint(16, (rows, _COLUMNS), dtype=torch.int8)
    scales, book = torch.rand(rows, _COLUMNS // 32), torch.randn(1, 1, 16, 1)
    nibbles = torch.randint(256, (rows, _COLUMNS // 2), dtype=torch.uint8)
    signed, packed = codes - 8, nibbles.nbytes + scales.nbytes
    affine, decode = torch.ops.torchao.dequantize_affine, torch.ops.quant.dequantize_codebook
    yield (
        "embedding_4bit",
        Function(lambda i: _qd.embedding_4bit(nibbles, scales, None, -8, 7, i)),
        packed,
    )
    yield (
        "torchao int4",
        Function(lambda i: _embed(i, affine(signed, [1, 32], scales, None, torch.int8))),
        packed,
    )
    yield (
        "4-bit codebook",
        Function(lambda i: _embed(i, decode(codes.int(), book, 4, [-1, -1]))),
        nibbles.nbytes,
    )
    table = vkq.nn.QuantizedEmbedding.from_float(torch.nn.Embedding(rows, _COLUMNS), 4)
    yield "QuantizedEmbedding, 4 bits", table, table.weight.nbytes
    bag = vkq.nn.QuantizedEmbeddingBag.from_float(torch.nn.EmbeddingBag(rows, _COLUMNS), 8)
    yield "QuantizedEmbeddingBag, 8 bits", bag, bag.weight.nbytes


def lookups(run: Run) -> None:
    columns = (
        "10,000 rows, ms",
        "1M rows, ms",
        "Ratio (at most 1.5)",
        "File / weights (at most 1.05)",
    )
    run.table(f"An execute that reads 1,024 rows of {_COLUMNS}", "Table", *columns)
    sizes = 10_000, 1_000_000
    for pair in zip(*map(_tables, sizes), strict=True):
        timers = {}
        for rows, (_, model, _) in zip(sizes, pair, strict=True):
            args = (torch.randint(rows, (64, 16)),)
            pte = vkq.export(model, args).buffer
            timers[str(rows)] = execute_timer(pte, args)
        name, _, packed = pair[-1]
        small, large = alternate(timers, 5 * run.calls).values()
        ratio = run.at_most(name, large / small, 1.5)
        run.row(name, small, large, ratio, run.at_most(f"{name} file", len(pte) / packed, 1.05))


@torch.no_grad()
def ranges(run: Run) -> None:
    table = AutoModel.from_pretrained(
        "sentence-transformers/all-MiniLM-L6-v2"
    ).get_input_embeddings()
    rows = torch.arange(table.num_embeddings)
    run.table(
        "Relative L2 error of MiniLM's word table", "Bits", "Min and max", "Optimized", "Removed"
    )
    for bits in (8, 4, 2):
        tables = (vkq.nn.QuantizedEmbedding.from_float(table, bits, flag) for flag in (False, True))
        plain, optimized = (
            float((t(rows) - table.weight).norm() / table.weight.norm()) for t in tables
        )
        run.row(str(bits), plain, optimized, f"{1 - optimized / plain:.1%}")
