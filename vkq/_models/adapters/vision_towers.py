"""The vision tower of a vision-language model, as one image of [1, 3, H, W] to its embeddings."""

from typing import Any

import torch
from torch import Tensor
from transformers import vision_utils


class Tower(torch.nn.Module):
    """A tower that takes pixels as they are, as LLaVA's and Gemma 3's do."""

    # [3, tokens]: each embedding's time, row and column, if the decoder's rotary embedding has them
    grid_positions: Tensor | None = None

    def __init__(self, model: Any, example: Tensor) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """Returns the embeddings, [1, tokens, D], and what to add after the first layers."""
        return [self.model.get_image_features(pixels).pooler_output[0][None]]

    def run_batch(self, images: Tensor) -> None:
        """Shows each layer all these images at once, for calibration."""
        self(images)

    def own_inputs(self, pixels: Tensor) -> dict[str, Tensor]:
        """Returns the image as the keywords that transformers' own call takes."""
        return {"pixel_values": pixels}


class _TileTower(Tower):
    """SmolVLM's and Idefics' own function first sorts out blank tiles, by their pixels."""

    def forward(self, pixels: Tensor) -> list[Tensor]:
        inner = self.model.base_model
        return [inner.connector(inner.vision_model(pixels).last_hidden_state)]

    def own_inputs(self, pixels: Tensor) -> dict[str, Tensor]:
        return {"pixel_values": pixels[None]}


class _PatchTower(Tower):
    """Qwen's towers take a list of patches, and the size of their grid.

    They read that size on the host. So what follows from it is computed here, before the trace.
    """

    def __init__(self, model: Any, example: Tensor) -> None:
        super().__init__(model, example)
        self._config = config = model.config.vision_config
        self._grid = torch.tensor([[1, *(side // config.patch_size for side in example.shape[2:])]])
        self._layout = self._layout_of(model.base_model.visual)
        self.grid_positions = model.base_model.get_vision_position_ids(
            0, self._grid[0], spatial_merge_size=config.spatial_merge_size
        )

    def _layout_of(self, tower: Any) -> dict[str, Any]:
        """Returns the tower's keywords. Attention cuts its rows by those that are arrays."""
        grid, config, merged = self._grid, self._config, self._config.spatial_merge_size
        layout: dict[str, Any] = {
            "position_ids": vision_utils.get_vision_position_ids(grid, merged),
            "cu_seqlens": vision_utils.get_vision_cu_seqlens(grid).numpy(),
        }
        if hasattr(tower, "window_size"):
            order, ends = vision_utils.get_vision_window_index(
                grid, merged, config.window_size, config.patch_size
            )
            layout |= {"window_index": order, "cu_window_seqlens": ends.numpy()}
        if hasattr(tower, "num_grid_per_side"):
            how = tower.interpolation_mode, tower.interpolation_align_corners, merged
            indices, weights = vision_utils.get_vision_interpolation_indices_and_weights(
                grid, tower.num_grid_per_side, *how
            )
            layout |= {"interp_indices": indices, "interp_weights": weights}
        return layout

    def forward(self, pixels: Tensor) -> list[Tensor]:
        patches = patches_of(pixels, self._config)
        outputs = self.model.base_model.visual(patches, grid_thw=self._grid, **self._layout)
        return [
            each[None] for each in (outputs.pooler_output, *outputs.get("deepstack_features", []))
        ]

    def run_batch(self, images: Tensor) -> None:
        patches = torch.cat([patches_of(each, self._config) for each in images.split(1)])
        self.model.get_image_features(patches, self._grid.repeat(len(images), 1))

    def own_inputs(self, pixels: Tensor) -> dict[str, Tensor]:
        return {"pixel_values": patches_of(pixels, self._config), "image_grid_thw": self._grid}


def tower_of(model: Any, example: Tensor) -> Tower:
    """Returns the model's tower, for images of the example's size."""
    if takes_patches(model.config):
        return _PatchTower(model, example)
    return (_TileTower if hasattr(model.base_model, "connector") else Tower)(model, example)


def takes_patches(config: Any) -> bool:
    return hasattr(getattr(config, "vision_config", None), "temporal_patch_size")


def patches_of(pixels: Tensor, config: Any) -> Tensor:
    """Cuts an image into Qwen's rows: the patches of each merged block in turn, as still frames."""
    side, merged = config.patch_size, config.spatial_merge_size
    channels, height, _ = pixels.shape[1:]
    blocks = pixels.reshape(channels, height // side // merged, merged, side, -1, merged, side)
    patches = blocks.permute(1, 4, 2, 5, 0, 3, 6).reshape(-1, channels, 1, side * side)
    return patches.expand(-1, -1, config.temporal_patch_size, -1).flatten(1)


def pixels_of(patches: Tensor, config: Any, height: int, width: int) -> Tensor:
    """Undoes `patches_of`, for any number of images of this size."""
    side, merged = config.patch_size, config.spatial_merge_size
    frames = patches.unflatten(1, (-1, config.temporal_patch_size, side * side))[:, :, 0]
    grid = height // side // merged, width // side // merged, merged, merged
    blocks = frames.reshape(-1, *grid, frames.shape[1], side, side)
    pixels: Tensor = blocks.permute(0, 5, 1, 3, 6, 2, 4, 7).reshape(len(blocks), -1, height, width)
    return pixels
