"""The methods of a .pte that writes text, and what their caches hold."""

from itertools import takewhile

import torch
from torch import Tensor

from vkq._cli.output import CommandError
from vkq._inference.loaded import LoadedProgram


class LanguageModel:
    """A decoder alone, as `forward`."""

    _DECODER = "forward"

    def __init__(self, program: LoadedProgram) -> None:
        if not program.numbers("get_max_seq_len") or self._DECODER not in program.methods:
            raise CommandError(
                f"{program.path}: is no language model, or lacks the metadata "
                "that `vkq export` writes for one"
            )
        self._max_tokens = program.numbers("get_max_seq_len")[0]
        self.context = [*program.numbers("get_max_context_len"), self._max_tokens][0]
        self.end_tokens = set(program.numbers("get_eos_ids"))
        self.suppressed: list[int] = []  # tokens that it never writes
        # A sliding window keeps one call's tokens to go back by, and a recurrent state none.
        self._rewinds = 0 if any(program.numbers("is_recurrent")) else self._max_tokens
        # ExecuTorch's own LLM exporter takes the first token's position, rather than every token's.
        self._takes_only_start = program.input_sizes(self._DECODER)[-1:] == [[1]]
        self._decoder = program.load(self._DECODER)
        self._cached: list[int] = []

    def next_logits(self, tokens: list[int]) -> tuple[Tensor, int]:
        """For the token after these. Also how many of them the cache did not hold yet."""
        pairs = zip(self._cached, tokens[:-1], strict=False)
        known = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        if len(self._cached) - known > self._rewinds:
            known = 0
        self._cached = tokens[:known]
        for start in range(known, len(tokens), self._max_tokens):
            piece = tokens[start : start + self._max_tokens]
            positions = torch.arange(start, start + (1 if self._takes_only_start else len(piece)))
            logits = self._decode(torch.tensor([piece]), positions)
            self._cached += piece
        last = logits.reshape(-1, logits.shape[-1])[-1:].float()
        last[:, self.suppressed] = -torch.inf
        return last, len(tokens) - known

    def _decode(self, tokens: Tensor, positions: Tensor) -> Tensor:
        return self._decoder(tokens, positions)


class EncoderDecoderModel(LanguageModel):
    _DECODER = "text_decoder"

    def __init__(self, program: LoadedProgram) -> None:
        super().__init__(program)
        self.start_token = [*program.numbers("decoder_start_token_id"), 0][0]
        self.source_sizes = program.input_sizes("encoder")[0]
        self._encoder = program.load("encoder")

    def encode(self, source: Tensor) -> None:
        self._encoded, self._cached = self._encoder(source), []

    def _decode(self, tokens: Tensor, positions: Tensor) -> Tensor:
        return self._decoder(tokens, self._encoded, positions)


class VisionLanguageModel(LanguageModel):
    """An image's embeddings take the places of the prompt's image tokens, in their order."""

    _DECODER = "text_decoder"

    def __init__(self, program: LoadedProgram, pixels: Tensor, image_token: int) -> None:
        super().__init__(program)
        self._embed, self._image_token = program.load("token_embedding"), image_token
        encode = program.load("vision_encoder")
        self._image = torch.cat([encode(tile[None])[0] for tile in pixels])

    def _decode(self, tokens: Tensor, positions: Tensor) -> Tensor:
        embeddings, first = self._embed(tokens), self._cached.count(self._image_token)
        places = (tokens[0] == self._image_token).nonzero()[:, 0][
            : max(len(self._image) - first, 0)
        ]
        embeddings[0, places] = self._image[first : first + len(places)]
        return self._decoder(embeddings, positions)
