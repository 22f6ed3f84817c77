"""Work that picks a few of many: a token's experts, and a vocabulary's likeliest tokens."""

import torch

import vkq
from tools.benchmarks.measure import Run, alternate
from tools.benchmarks.peers import Function, execute_timer, execute_timers
from tools.families import FAMILIES
from vkq import recipes

_SIZES = {"hidden_size": 512, "moe_intermediate_size": 256, "num_hidden_layers": 2}
_VOCABULARY = 151_936  # Qwen's


def experts(run: Run) -> None:
    """A token's time should follow the experts that it uses."""
    programs = {}
    for count in (8, 64):
        model = FAMILIES["Qwen3-MoE"].tiny(num_experts=count, num_experts_per_tok=4, **_SIZES)
        program = recipes.export_decoder(recipes.quantize(model, "8da4w"), context=256)
        programs[count] = bytes(vkq.export(program).buffer)
    title = "A random Qwen3-MoE whose tokens use 4 experts, ms"
    run.table(title, "Work", "8 experts", "64 experts", "Ratio (at most 1.5)")
    for work, length in [("One token", 1), ("32-token prompt", 32)]:
        call = torch.randint(256, (1, length)), torch.arange(length)
        timers = {str(count): execute_timer(pte, call) for count, pte in programs.items()}
        few, many = alternate(timers, run.calls).values()
        run.row(work, few, many, run.at_most(f"{work} with 64 experts", many / few, 1.5))
    run.row("File, MB", *(len(pte) / 1e6 for pte in programs.values()), None)


def topk(run: Run) -> None:
    backends = ["vkq", "vkq, mobile tuning", "CPU kernels"]
    run.table(f"Of {_VOCABULARY:,} logits, ms", "Operator", *backends)
    functions = {
        "argmax": lambda x: x.argmax(-1),
        "topk(50)": lambda x: tuple(x.topk(50)),
        "topk(1000)": lambda x: tuple(x.topk(1000)),
    }
    for name, function in functions.items():
        timers = execute_timers(run, Function(function), [torch.randn(1, _VOCABULARY)], backends)
        run.row(name, *alternate(timers, run.calls).values())
