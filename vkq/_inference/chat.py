"""Turns a user's messages into prompts, for each kind of model that answers text."""

from argparse import Namespace
from typing import Any

import torch

from vkq._cli.output import CommandError, Result, note
from vkq._files.image import read_image
from vkq._inference.generation import ContextFull
from vkq._inference.language_models import EncoderDecoderModel, LanguageModel, VisionLanguageModel
from vkq._inference.loaded import LoadedProgram
from vkq._inference.replies import reply_to


class Chat:
    def __init__(self, model: LanguageModel, tokenizer: Any, options: Namespace) -> None:
        self._model, self._tokenizer, self._options = model, tokenizer, options
        model.end_tokens |= {tokenizer.eos_token_id}
        self._has_roles = bool(tokenizer.chat_template) and not options.raw
        if options.system and not self._has_roles:
            raise CommandError("--system needs the model's chat template")
        self.forget()

    def forget(self) -> None:
        system = self._options.system
        self._history = [{"role": "system", "content": system}] if system else []

    def answer_or_start_again(self, message: str) -> Result:
        has_earlier_turns = any(each["role"] == "user" for each in self._history)
        try:
            return self.answer(message)
        except ContextFull:
            if not has_earlier_turns:
                raise
        note(f"The context is full at {self._model.context:,} tokens, so the chat starts again.")
        self.forget()
        return self.answer(message)

    def answer(self, message: str) -> Result:
        if not message:
            raise CommandError("the prompt is empty")
        self._history.append({"role": "user", "content": message})
        result = reply_to(self._prompt(), self._model, self._tokenizer, self._options)
        self._history.append({"role": "assistant", "content": result["text"]})
        return result

    def _prompt(self) -> list[int]:
        if self._has_roles:
            encoded = self._tokenizer.apply_chat_template(self._history, add_generation_prompt=True)
        else:
            encoded = self._tokenizer("".join(each["content"] for each in self._history))
        return list(encoded["input_ids"])


class Rewriter(Chat):
    """With an encoder-decoder model, such as T5. It answers each message alone."""

    _model: EncoderDecoderModel

    def __init__(
        self, model: EncoderDecoderModel, tokenizer: Any, settings: Any, options: Namespace
    ) -> None:
        """`settings` is the model's generation configuration."""
        super().__init__(model, tokenizer, options)
        forced = settings.forced_bos_token_id
        self._first_tokens = [model.start_token] + ([] if forced is None else [forced])

    def _prompt(self) -> list[int]:
        source = self._tokenizer(self._history[-1]["content"], verbose=False)["input_ids"]
        self.forget()
        if len(source) > (most := self._model.source_sizes[1]):
            raise ContextFull(
                f"the prompt has {len(source):,} tokens, and the encoder takes {most:,}. "
                "Shorten it, or export with a larger --max-tokens"
            )
        self._model.encode(torch.tensor([source]))
        return self._first_tokens


class ImageChat(Chat):
    """With a vision-language model. The image, if there is one, goes before the first message."""

    def __init__(self, program: LoadedProgram, processor: Any, options: Namespace) -> None:
        self._processor = processor
        self._images = [read_image(options.image)] if options.image else None
        if hasattr(processor.image_processor, "do_image_splitting"):
            processor.image_processor.do_image_splitting = False  # each tile would cost as much
        model: LanguageModel
        if self._images:
            pixels = processor.image_processor(self._images, return_tensors="pt")["pixel_values"]
            tiles = pixels.flatten(0, -4).float().contiguous()
            model = VisionLanguageModel(program, tiles, processor.image_token_id)
        else:
            model = LanguageModel(program)
        processor.tokenizer.chat_template = processor.chat_template
        super().__init__(model, processor.tokenizer, options)

    def _prompt(self) -> list[int]:
        if not self._has_roles:
            marker = self._processor.image_token if self._images else ""
            text = marker + "".join(each["content"] for each in self._history)
        else:
            turns: list[Any] = [
                {"role": each["role"], "content": [{"type": "text", "text": each["content"]}]}
                for each in self._history
            ]
            if self._images:
                first = next(each for each in turns if each["role"] == "user")
                first["content"].insert(0, {"type": "image"})
            text = self._processor.apply_chat_template(turns, add_generation_prompt=True)
        first_token = self._processor.tokenizer.bos_token
        has_first = bool(first_token) and text.startswith(first_token)  # from the template
        encoded = self._processor(text=text, images=self._images, add_special_tokens=not has_first)
        return list(map(int, encoded["input_ids"][0]))
