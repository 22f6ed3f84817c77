"""Makes the manual's page of supported models from the sweep's outcomes."""

import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable

from tools.sweep.architectures import GROUPS
from tools.sweep.outcomes import FAULTS, REFUSED, SPLIT, UNTRIED, WHOLE, Outcome, Outcomes
from tools.workspace import ROOT

PAGE = ROOT / "docs" / "reference" / "supported-models.md"

_OPENING = """\
# Supported models

Look for the `model_type` of your model's `config.json`. For each architecture that transformers
lists for vkq's [tasks](models.md#kinds), `./dev sweep` exports a tiny random model, runs the file
and compares it with transformers. [Testing](../internals/testing.md#the-sweep) has the method.

- **Whole:** right, and each method is one delegate.
- **Split:** right, with some operators on the CPU.
- **Refused:** `vkq export` stops, and names the cause.
- **Untried:** the tiny model needs another package, other inputs or other sizes before transformers
  itself runs it, so nothing is known.

A checkpoint with other settings than the tiny model may end otherwise.
[Performance](performance.md#real-checkpoints) has those that were run with real weights.
"""
_STATUSES = (WHOLE, SPLIT, REFUSED, UNTRIED)
# The commonest refusals and obstacles in a few words, by a part of their message.
_CAUSES = {
    "vision tower": "for its vision tower; `--task text-generation` exports the rest, if it can",
    "takes audio": "for its audio tower; `--leave-out` exports the rest",
    "would lose": "for a part that the file would lose",
    "prefix_lm": "since its prompt is not causal",
    "the task of": "for its task",
    "KV cache|uses cache of its own": "for its cache",
    "cannot be traced": "since torch.export cannot trace it for all sizes",
    "requires the": "since it needs a package that vkq does not install",
}


def page_of(outcomes: Outcomes) -> str:
    groups = {group: outcomes[group] for group in GROUPS if group in outcomes}
    sections = (_section(group, own) for group, own in groups.items())
    return "\n".join([_OPENING, summary_of(groups), *sections])


def summary_of(outcomes: Outcomes) -> str:
    rows = ["| Group | Whole | Split | Refused | Untried | Wrong or crashed |", "|---" * 6 + "|"]
    for group, own in outcomes.items():
        counts = Counter(each.status for each in own.values())
        whole = f"{counts[WHOLE]} of {len(own)} ({100 * counts[WHOLE] // len(own)}%)"
        others = [*(counts[each] for each in _STATUSES[1:]), sum(counts[each] for each in FAULTS)]
        rows.append(f"| {group} | {whole} | {' | '.join(map(str, others))} |")
    return "\n".join(rows) + "\n"


def _section(group: str, outcomes: dict[str, Outcome]) -> str:
    lines = [f"## {group}\n"]
    for status in (*_STATUSES, *FAULTS):
        by_cause = defaultdict(list)
        for name, outcome in sorted(outcomes.items()):
            if outcome.status == status:
                by_cause[_cause_of(outcome)].append(name)
        lines += [_item(status, cause, names) for cause, names in sorted(by_cause.items())]
    return "\n".join(lines) + "\n"


def _cause_of(outcome: Outcome) -> str:
    return next((words for part, words in _CAUSES.items() if re.search(part, outcome.detail)), "")


def _item(status: str, cause: str, names: Iterable[str]) -> str:
    label = f"**{status.capitalize()}** {cause}".strip()
    text = f"- {label}: {', '.join(f'`{name}`' for name in names)}"
    return textwrap.fill(text, 120, subsequent_indent="  ", break_on_hyphens=False)
