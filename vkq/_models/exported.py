"""A lowered model, with its report and the files that it saves."""

import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypedDict

from vkq._export.lowering import lower
from vkq._files.folders import files_in
from vkq._files.saving.export_files import ExportFiles
from vkq._format import KIND, TASK
from vkq._models.options import ExportOptions, PathLike
from vkq._models.traced import Traced
from vkq._progress import stage
from vkq.partitioner.missing_kernels import missing_kernels
from vkq.partitioner.partitioner import VkqPartitioner


class Report(TypedDict):
    """The figures of an export. `vkq export --json` prints the same."""

    kind: str | None
    task: str | None
    bytes: int
    distance: dict[str, Any] | None
    widened: dict[str, str]
    precision: str
    kv_cache: str | None
    methods: list[str]
    delegates: int
    on_cpu: list[dict[str, str]]
    missing_kernels: list[str]
    warnings: list[str]
    files: list[dict[str, Any]]
    tokenizer: str | None
    runner_tokenizer: str | None
    previous_tokenizer: str | None


class Exported:
    """What `export_pretrained` returns.

    Attributes:
        report: A dictionary of the export's figures, as `vkq export --json` prints it. It has the
            `kind` and the `task`, the size in `bytes`, the `distance` from the float model, the
            layers that were `widened`, the `precision` and the `kv_cache`, the `methods`, the
            number of `delegates`, the nodes `on_cpu` and any `warnings`. After `save`, it also
            lists the `files`, and the `runner_tokenizer` that ExecuTorch's runners are to read. A
            language model's `top_logits`, which is derived from `forward`, is not counted.
    """

    def __init__(self, source: str, traced: Traced, options: ExportOptions) -> None:
        self._source, self._traced, self._options = source, traced, options
        self._companions, self._runner_tokenizer = _companion_files(traced)
        self._lower(files_for(source, options, options.output).weights.name)

    def _lower(self, weights_name: str) -> None:
        traced, partitioner = self._traced, partitioner_for(self._options, weights_name)
        with stage("lowering, and compiling for Vulkan"):
            has_record = bool(self._options.etrecord)
            is_decoder = traced.constant_methods.get(KIND) == "decoder"
            edge = lower(
                traced.programs, partitioner, has_record, traced.constant_methods, is_decoder
            )
            self._pte, self._weights_name = edge.to_executorch(), weights_name
        self._weights = next(iter(self._pte._tensor_data.values()), None)
        plans = self._pte.executorch_program.execution_plan
        self.report = Report(
            kind=traced.constant_methods.get(KIND),
            task=traced.constant_methods.get(TASK),
            bytes=len(self._pte._pte_data) + len(self._weights or b""),  # `buffer` would copy
            distance=traced.distance,
            widened=traced.widened,
            precision=self._options.precision,
            kv_cache=traced.kv_cache,
            methods=list(traced.methods),
            delegates=sum(len(plan.delegates) for plan in plans if plan.name in traced.methods),
            on_cpu=[asdict(refusal) for refusal in partitioner.refusals],
            missing_kernels=missing_kernels(self._pte),
            warnings=traced.warnings,
            files=[],
            tokenizer=None,
            runner_tokenizer=None,
            previous_tokenizer=None,
        )

    def save(self, path: PathLike | None = None) -> Path:
        """Writes the .pte, and beside it the folder NAME.tokenizer and any NAME.ptd.

        They replace an earlier export's files together, or not at all.

        Args:
            path: By default the export's `output`, or else the model's name with ".pte".

        Returns:
            The path of the .pte.

        Raises:
            ValueError: A file that vkq did not write would be lost.
            OSError: A file cannot be written.
        """
        files = files_for(self._source, self._options, path or self._options.output)
        if files.external_weights and files.weights.name != self._weights_name:
            self._lower(files.weights.name)  # the .pte names its .ptd
        weights, companions = self._weights, self._companions
        with stage("writing"):
            backup = files.write(
                self._pte.write_to_file,
                weights=None if weights is None else weights.write_to_file,
                tokenizer=companions,
                etrecord=self._pte.get_etrecord().save if files.etrecord else None,
            )
        written = [files.program, None if weights is None else files.weights, files.etrecord]
        self.report["files"] = [{"path": str(p), "bytes": p.stat().st_size} for p in written if p]
        self.report["tokenizer"] = str(files.tokenizer) if companions else None
        if self._runner_tokenizer:
            self.report["runner_tokenizer"] = str(files.tokenizer / self._runner_tokenizer)
        self.report["previous_tokenizer"] = str(backup) if backup else None
        return files.program

    def __repr__(self) -> str:
        size, distance = self.report["bytes"] / 1e6, self.report["distance"]
        return f"Exported({self._source!r}, {size:.1f} MB, distance={distance})"


def partitioner_for(options: ExportOptions, weights_name: str) -> VkqPartitioner:
    return VkqPartitioner(
        external_weights=weights_name if options.external_weights else None,
        precision=options.precision,
        gpus=options.gpu_names,
        own_kernels=options.own_kernels,
    )


def files_for(source: str, options: ExportOptions, output: PathLike | None) -> ExportFiles:
    """Returns the files of an export to `output`, or to its default name."""
    stem = Path(source).resolve().name.removesuffix(".pt2").removesuffix(".gguf")
    # The folders that an export reads may also hold an earlier one.
    inside = [*Path(source).glob("*")]
    inside += [each for path in options.calibration_paths for each in files_in(path)]
    own = (".pte", ".ptd", ".etrecord", ".tokenizer")
    return ExportFiles(
        Path(output or f"{stem}.pte"),
        inputs=[
            *(Path(source), *options.calibration_paths),
            *(each for each in inside if each.suffix not in own),
        ],
        has_default_name=output is None,
        external_weights=options.external_weights,
        etrecord=Path(options.etrecord) if options.etrecord else None,
    )


def _companion_files(traced: Traced) -> tuple[dict[str, bytes], str | None]:
    """Returns each file's content by its path within their folder, and the runners' tokenizer."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            for each in traced.companions:
                each.save_pretrained(folder)
        except Exception as error:  # the tokenizers library raises nothing narrower
            raise ValueError(f"the {type(each).__name__} cannot be saved: {error}") from error
        for_runners = traced.prepare_for_runners(Path(folder))
        paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
        return {p.relative_to(folder).as_posix(): p.read_bytes() for p in paths}, for_runners
