"""How each architecture has ended, as outcomes.json records it."""

import json
from dataclasses import dataclass
from pathlib import Path

WHOLE, SPLIT, REFUSED = "whole", "split", "refused"
UNTRIED = "untried"  # transformers itself does not build or run the tiny model
WRONG, CRASHED = "wrong", "crashed"
FAULTS = (WRONG, CRASHED)

_RECORD = Path(__file__).with_name("outcomes.json")


@dataclass(frozen=True)
class Outcome:
    status: str
    detail: str = ""  # the cause, or the operators on the CPU

    def __str__(self) -> str:
        return f"{self.status}: {self.detail}" if self.detail else self.status


Outcomes = dict[str, dict[str, Outcome]]  # by group, and then by model type


def read_outcomes() -> Outcomes:
    groups = json.loads(_RECORD.read_text())
    return {
        group: {name: Outcome(*text.split(": ", 1)) for name, text in texts.items()}
        for group, texts in groups.items()
    }


def write_outcomes(outcomes: Outcomes) -> None:
    texts = {
        group: {name: str(each) for name, each in sorted(own.items())}
        for group, own in outcomes.items()
    }
    _RECORD.write_text(json.dumps(texts, indent=1) + "\n")
