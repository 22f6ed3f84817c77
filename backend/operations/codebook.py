"""Between codes and the entries of a codebook, with one codebook for each block."""

from dataclasses import dataclass

from vkq.backend.codegen.dispatch import Argument
from vkq.backend.ir.builder import PlanBuilder
from vkq.backend.ir.operation import Operation
from vkq.backend.ir.values import Value, compact
from vkq.backend.operations.blocks import Blocks, walk_blocks
from vkq.backend.operations.pointwise import in_order

BAD_CODE = "a code lies outside its codebook"


@dataclass(frozen=True)
class _Coded(Operation):
    source: Value
    codebook: Value  # the grid of blocks, then [entries, width]
    blocks: Blocks  # of codes

    @property
    def entries(self) -> int:
        assert isinstance(self.codebook.shape[-2], int)
        return self.codebook.shape[-2]

    @property
    def width(self) -> int:
        assert isinstance(self.codebook.shape[-1], int)
        return self.codebook.shape[-1]

    def _walk(
        self, plan: PlanBuilder, kernel: str, codes: str, target: Value, extra: dict[str, Argument]
    ) -> None:
        tensors = {"source": compact(in_order(plan, self.source)), "target": target}
        codebook = in_order(plan, self.codebook)
        walk_blocks(
            plan,
            kernel,
            self.blocks.index_map(range(len(self.blocks.grid))),
            count=tensors[codes].count,
            per_element=tensors,
            per_block={"codebook": codebook},
            widths={
                "target" if codes == "source" else "source": self.width,
                "codebook": self.entries * self.width,
            },
            arguments={
                **{f"{name.upper()}_FORMAT": value.format for name, value in tensors.items()},
                "CODEBOOK_FORMAT": codebook.format,
                "ENTRIES": self.entries,
                "WIDTH": self.width,
                **extra,
            },
        )


@dataclass(frozen=True)
class DecodeCodebook(_Coded):
    def emit(self, plan: PlanBuilder, *results: Value) -> None:
        self._walk(
            plan, "dequantize_codebook", "source", results[0], {"fault": plan.fault(BAD_CODE)}
        )


@dataclass(frozen=True)
class EncodeCodebook(_Coded):
    def emit(self, plan: PlanBuilder, *results: Value) -> None:
        self._walk(plan, "quantize_codebook", "target", results[0], {})
