"""From a model's name to a .pte, in one call."""

import os
import warnings
from collections.abc import Iterable

from vkq._models.exported import Exported, files_for, partitioner_for
from vkq._models.options import ExportOptions, PathLike
from vkq._models.sources import trace_source


def export_pretrained(
    model: PathLike,
    *,
    task: str | None = None,
    leave_out: str | Iterable[str] | None = None,
    scheme: str | None = None,
    calibration: PathLike | Iterable[PathLike] | None = None,
    no_calibration: bool = False,
    embedding_bits: int | None = None,
    group_size: int | None = None,
    skip: str | Iterable[str] | None = None,
    int8_activations: bool = False,
    max_tokens: int | None = None,
    max_batch: int | None = None,
    max_seconds: int | None = None,
    image_size: int | tuple[int, int] | None = None,
    context: int | None = None,
    kv_cache: str | None = None,
    logits: str | None = None,
    token_type_ids: bool = False,
    precision: str = "fp32",
    gpus: str | Iterable[str] | None = None,
    external_weights: bool = False,
    own_kernels: bool = False,
    etrecord: PathLike | None = None,
    output: PathLike | None = None,
) -> Exported:
    """Loads a Hugging Face model, quantizes it, measures it and lowers it.

    Each keyword is the flag of `vkq export` of the same name. Progress shows on a terminal and in a
    notebook, and each of the report's warnings is also a Python warning.

    Args:
        model: A name on the Hub, a folder or a GGUF file. An adapter of PEFT is merged into its
            base. A .pt2 file is lowered as it is.
        task: Picks the head, such as "fill-mask", or "feature-extraction" for none. By default it
            is the one that the checkpoint names.
        leave_out: Parts that the file may do without, such as "vision_tower". To lose any other
            part is an error.
        scheme: By default the layers start at "8da4w", or at "8w" in a detector or an
            encoder-decoder of speech, and the costliest are widened until the model keeps its
            answers. A given scheme is obeyed. "int8" is static, and needs `calibration`. "float"
            quantizes nothing.
        calibration: Files of text, images or audio, or folders of them. By default a model of text
            gets passages that ship with vkq, and a language model also writes its own.
        no_calibration: Is faster, and less accurate.
        embedding_bits: 3, 4, 5, 6 or 8, for embeddings and a head that is tied to one.
        group_size: How many weights share a scale; 32 by default.
        skip: Layers to keep in float, such as "lm_head", "layers.0" or "mlp.down*".
        int8_activations: Has the layers of a quantized GGUF, GPTQ or AWQ checkpoint round their
            inputs to int8, which makes prompts faster. The report says what that costs.
        max_tokens: The most in one call: 128 by default, or 512 for an encoder-decoder's source.
        max_batch: The most texts or images in one call; 1 by default.
        max_seconds: The most audio in one call; 10 by default.
        image_size: The one size that the file takes: a side, or (height, width). By default it
            takes the sizes that the model's processor gives.
        context: The tokens that a decoder's cache holds: 2,048 by default, or 448 after an encoder.
        kv_cache: "fp32", "fp16" or "int8". By default it is "fp16", if the model's values fit.
        logits: "last" gives only those of a call's last token; "all" by default.
        token_type_ids: Makes them a text encoder's third input. By default they are derived.
        precision: "fp16" keeps activations in fp16.
        gpus: Keeps only the kernels for these families, such as ["adreno", "mali"].
        external_weights: Puts the weights in a .ptd beside the .pte.
        own_kernels: Says that your application registers the CPU kernels that ExecuTorch lacks.
        etrecord: Where `save` also writes the record that ExecuTorch's Inspector reads.
        output: Saves the result there. The path is checked before the slow work.

    Returns:
        The lowered model, with `save` and `report`.

    Raises:
        FileNotFoundError: There is no such model or file.
        ValueError: An option does not suit the model, a file is damaged, or the model cannot be
            exported. The message names the cause.
        ImportError: The `models` extra is not installed.

    Example:
        >>> exported = vkq.export_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", scheme="8da4w")
        >>> path = exported.save("smollm.pte")
        >>> kl = exported.report["distance"]["kl"]
    """
    keywords = {name: value for name, value in locals().items() if name != "model"}
    if not isinstance(model, str | os.PathLike):
        raise TypeError(
            f"export_pretrained takes a name or a path, not a {type(model).__name__}. "
            "For a module, use vkq.export, or save it with save_pretrained"
        )
    source, options = os.fspath(model), ExportOptions(**keywords)
    exported = export_source(source, options, will_save=output is not None)
    for warning in exported.report["warnings"]:
        warnings.warn(warning, stacklevel=2)
    return exported


def export_source(source: str, options: ExportOptions, will_save: bool) -> Exported:
    """Does the work of `export_pretrained`. With `will_save`, it saves the result too."""
    # These refuse a bad path or option before the slow work.
    files = files_for(source, options, options.output)
    if will_save:
        files.check()
    partitioner_for(options, files.weights.name)

    exported = Exported(source, trace_source(source, options), options)
    if will_save:
        exported.save()
    return exported
