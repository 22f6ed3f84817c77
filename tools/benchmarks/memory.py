"""What a language model takes of a phone's memory, and what a large one takes to export."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from tools.benchmarks import cold_start, smollm
from tools.benchmarks.command import exported, vkq_command
from tools.benchmarks.measure import Run, alternate, wall_clock
from tools.benchmarks.peers import load
from tools.benchmarks.programs import planned_bytes, stored_plans

_LIMIT_MB, _PEAK_SHARE = 130, 1.15

# Llama 3.2 1B's sizes.
LLAMA_1B: dict[str, Any] = {
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128_256,
    "tie_word_embeddings": True,
}


def small_model(run: Run) -> None:
    columns = ["Weights", "KV cache", "Activations", "Together", "Load peak", "Token 2,001, ms"]
    run.table("SmolLM2 with a context of 2,048, MB", "Flags", *columns, "Of the limits")
    token = [torch.tensor([[100]]), torch.tensor([2000])]
    for flags in ("--logits last", "--logits last --kv-cache int8"):
        pte = exported(
            run,
            f"smollm export {flags} --no-calibration",
            smollm.MODEL,
            *flags.split(),
            "--scheme=8da4w",
            "--no-calibration",
        )
        (plan,) = stored_plans(pte)
        weights, cache = (
            sum(each["size"] for each in plan[k]) / 1e6 for k in ("constants", "states")
        )
        together = weights + planned_bytes(pte) / 1e6
        peak = cold_start.measure(run, pte, [token[0], torch.tensor([0])], "memory")
        decoder = load(pte)
        smollm.fill_cache(decoder, 2000)
        call = wall_clock(partial(decoder, *token))
        verdicts = [
            run.at_most(f"memory with {flags}", together / _LIMIT_MB, 1),
            run.at_most(f"load peak with {flags}", peak / (_PEAK_SHARE * together), 1),
        ]
        sizes = weights, cache, together - weights - cache, together, peak
        run.row(f"`{flags}`", *sizes, alternate({"": call}, run.calls)[""], ", ".join(verdicts))


def large_model(run: Run) -> None:
    run.table("A random Llama of 1.2B parameters", "Command", "Seconds", "Peak, GB", "Result")
    with tempfile.TemporaryDirectory() as folder:
        config, pte = transformers.LlamaConfig(**LLAMA_1B), Path(folder, "model.pte")
        transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(
            folder
        )
        tokenizer = smollm.tokenizer()
        tokenizer.save_pretrained(folder)
        done = vkq_command("export", folder, "--logits", "last", "-o", pte)
        fits = run.at_most("the large export's memory", done.peak_bytes / 8e9, 1)
        result = f"{pte.stat().st_size / 1e6:.0f} MB; {fits} of 8 GB"
        run.row("`vkq export --logits last`", done.seconds, done.peak_bytes / 1e9, result)
        done = vkq_command("generate", pte, "Once upon a time", "--raw", "-n", "16")
        result = f"{done.result['decode_tokens_per_second']:.1f} tokens a second"
        run.row("`vkq generate -n 16`", done.seconds, done.peak_bytes / 1e9, result)
