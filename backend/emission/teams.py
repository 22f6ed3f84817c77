"""How threads share a long reduction."""

from dataclasses import dataclass

from vkq.backend.target.tuning import Tuning


@dataclass(frozen=True)
class Teams:
    """A team reduces one segment. The results of several segments go to a further pass."""

    workgroup: int
    largest_team: int
    segment_length: int

    @staticmethod
    def of(tuning: Tuning) -> "Teams":
        elements = tuning.reduction_team * tuning.reduction_quads * 4
        return Teams(tuning.workgroup, tuning.reduction_team, elements)
