"""vkq run"""

import errno
import os
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from vkq._cli.answering import answer_with_note, load_host
from vkq._cli.output import Result, table
from vkq._errors import needs_models_extra
from vkq._files.folders import TEXT_SUFFIXES

with needs_models_extra():
    from vkq._cli.drawing import check_drawable, draw_boxes
    from vkq._files.text import decode_argument, read_lines, read_text
    from vkq._format.tasks import FEATURE_EXTRACTION, HEADLESS_TASKS, TRANSCRIPTION
    from vkq._inference.embedding import embed_all
    from vkq._inference.pipelines import pipeline_for

_MOST_LABELS = 5
_OVERLAP = 16  # the tokens that two pieces of a long text share, so that no entity is cut
# The flags that only one task takes.
_TASK_OF_FLAG = {
    "draw": "object-detection",
    "threshold": "object-detection",
    "prompt_name": FEATURE_EXTRACTION,
    "pair": "text-classification",
    "labels": "zero-shot-image-classification",
}


def run(options: Namespace) -> Result:
    host = load_host(options)
    task = host.program.task
    for flag, own_task in _TASK_OF_FLAG.items():
        if getattr(options, flag) is not None and task != own_task:
            name = flag.replace("_", "-")
            raise ValueError(f"--{name} is for {own_task}, and the task of this file is {task}")
    if options.draw:
        check_drawable(options.draw, [options.program, Path(options.given)])
    return {"task": task, **_answer(host, task, _input_for(host, options.given), options)}


def _input_for(host: Any, given: str) -> str | Path:
    """Returns a text, or the path of an image or a recording."""
    path = Path(given)
    is_file = bool(path.suffix) and os.path.isfile(given)
    # One word with such a suffix is a mistyped name, and not a text.
    is_text_file = path.suffix.lower() in TEXT_SUFFIXES and (is_file or len(given.split()) == 1)
    takes_images_too = host.program.kind == "dual_encoder"
    if host.main_input_name != "input_ids" or (takes_images_too and is_file and not is_text_file):
        return path
    if is_file and not is_text_file:
        raise ValueError(f"{path}: this model takes a text, or a .txt or .md file")
    if given == "-":
        text = "\n".join(read_lines(sys.stdin, "standard input"))
    else:
        text = read_text(path) if is_text_file else decode_argument(given, "the input")
    if not text.strip():
        raise ValueError("the text is empty")
    return text.rstrip("\n")


def _answer(host: Any, task: str, given: str | Path, options: Namespace) -> Result:
    if host.can_generate() or task == TRANSCRIPTION:
        return {"text": answer_with_note(host, given, None)["text"]}
    if task in HEADLESS_TASKS or (host.program.kind == "dual_encoder" and not options.labels):
        vectors = embed_all(host, [given], truncate=False, prompt_name=options.prompt_name)
        return {"embedding": vectors[0].tolist()}
    if task == "token-classification":
        return {"entities": _entities(host, str(given))}
    if task == "object-detection":
        settings = {} if options.threshold is None else {"threshold": options.threshold}
        boxes = sorted(pipeline_for(host, task, settings)(given), key=lambda b: -b["score"])
        if options.draw:
            draw_boxes(Path(given), boxes, options.draw)
        return {"boxes": boxes}
    if task == "fill-mask":
        found = pipeline_for(host, task, {})(given)
        if found and isinstance(found[0], list):
            raise ValueError("the text has several masks: give it one")
        return {"labels": [{"label": e["token_str"], "score": e["score"]} for e in found]}
    if task.endswith("classification"):
        return {"labels": _labels(host, task, given, options)}
    raise ValueError(f"`vkq run` cannot print the answer of the task {task}: use vkq.pipeline")


def _labels(host: Any, task: str, given: str | Path, options: Namespace) -> Any:
    pipeline = pipeline_for(host, task, {})
    if options.labels:
        if not isinstance(given, Path):
            raise FileNotFoundError(errno.ENOENT, "no such file", given)
        return pipeline(given, candidate_labels=options.labels)
    if options.pair is not None:
        pair = {"text": given, "text_pair": decode_argument(options.pair, "--pair")}
        return pipeline(pair, top_k=_MOST_LABELS)
    return pipeline(given, top_k=_MOST_LABELS)


def _entities(host: Any, text: str) -> list[Result]:
    """A text of any length is read in pieces that overlap."""
    most_tokens = host.program.input_sizes("forward")[0][1]
    host.companions.tokenizer.model_max_length = most_tokens
    settings = {"aggregation_strategy": "first", "stride": min(_OVERLAP, most_tokens // 4)}
    found = pipeline_for(host, None, settings)(text)
    return [each | {"score": float(each["score"])} for each in found]


def show(result: Result, options: Namespace) -> None:
    if "text" in result:
        print(result["text"])
    elif "embedding" in result:
        print(*(f"{each:.6g}" for each in result["embedding"]))
    elif "labels" in result:
        table(["Label", ">Score"], ([e["label"], f"{e['score']:.3f}"] for e in result["labels"]))
    elif "entities" in result:
        columns = ("word", "entity_group", "start", "end")
        rows = ([*(e[key] for key in columns), f"{e['score']:.3f}"] for e in result["entities"])
        table(["Text", "Entity", ">Start", ">End", ">Score"], rows)
    else:
        rows = ([b["label"], f"{b['score']:.3f}", *b["box"].values()] for b in result["boxes"])
        table(["Label", ">Score", ">Left", ">Top", ">Right", ">Bottom"], rows)
    if [] in (result.get("entities"), result.get("boxes")):
        print("Nothing was found.")
    if options.draw:
        print(f"\nwrote {options.draw}")
