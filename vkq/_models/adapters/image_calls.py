"""For decoders that treat an image's embeddings otherwise than a text's.

Gemma 3's see each other. Qwen's have a row and a column in place of one position, and Qwen3-VL adds
more features to them after its first layers. ExecuTorch's runner gives the decoder nothing but
embeddings. So the decoder tells an image from a text by the method that returned them.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

from vkq._models.caches.last_result import LastResult
from vkq._ops.state import check


class LastEmbedded(torch.nn.Module):
    """The latest results of `token_embedding` and of `vision_encoder`."""

    def __init__(self, tower_results: list[Tensor], max_tokens: int) -> None:
        super().__init__()
        rows = max_tokens + 1  # with no spare row, export would take a full call for a special case
        self.text = LastResult(tower_results[0], rows)
        self.image: Any = torch.nn.ModuleList(LastResult(each, rows) for each in tower_results)

    def checked(self, positions: Tensor, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the positions and whether these are the image, or fails if they are neither."""
        is_image = self.image[0].equals(embeddings)
        message = (
            "the embeddings are not the latest result of 'token_embedding' or of "
            "'vision_encoder': this model must get each of those whole, in a call of its own"
        )
        return check(positions, is_image | self.text.equals(embeddings), message), is_image

    @contextmanager
    def adding_features(self, model: Any, is_image: Tensor) -> Iterator[None]:
        """Adds the tower's further results to the states after the decoder's first layers."""
        with ExitStack() as undo:
            for layer, held in zip(model.get_decoder().layers, self.image[1:], strict=False):

                def add(_layer: Any, _args: Any, states: Tensor, held: Any = held) -> Tensor:
                    return states + torch.where(is_image, held.first_rows(states.shape[1]), 0.0)

                undo.enter_context(layer.register_forward_hook(add))
            yield


class GridPositions(torch.nn.Module):
    """Gives each token its three rotary positions: of time, row and column.

    A text's are equal, and follow the greatest before them. So they fall behind the cache's.
    """

    grid: Tensor  # [3, max_tokens + 1]: an image's, from its start
    following: Tensor  # [context]: where the token after each of the cache's would start

    def __init__(self, grid: Tensor, context: int, max_tokens: int) -> None:
        super().__init__()
        padded = torch.nn.functional.pad(grid, (0, max_tokens + 1 - grid.shape[1]))
        self.register_buffer("grid", padded, persistent=False)
        self.register_buffer("following", torch.zeros(context, dtype=torch.int64), persistent=False)
        self._image_extent = int(grid.max()) + 1

    def forward(self, positions: Tensor, is_image: Tensor) -> Tensor:
        """Returns them as [3, 1, tokens], for a call whose positions are checked."""
        first, steps = positions[:1], torch.arange(positions.shape[0])
        before = self.following.index_select(0, (first - 1).clamp(min=0))
        start = torch.where(first == 0, 0, before)
        ends = start + torch.where(is_image, self._image_extent, steps + 1)
        self.following.index_copy_(0, positions, ends)
        offsets = torch.where(is_image, self.grid.narrow(1, 0, positions.shape[0]), steps)
        return (start + offsets)[:, None]
