"""The order of the passes. Each one's docstring says why it stands where it does."""

from collections.abc import Callable
from typing import TypeAlias

from vkq.backend.fusion.column_affine import fold_column_affine
from vkq.backend.fusion.elementwise import fuse_elementwise
from vkq.backend.fusion.grouped_heads import share_key_heads
from vkq.backend.fusion.half_precision import narrow_activations
from vkq.backend.fusion.in_place import scatter_in_place
from vkq.backend.fusion.integer_products import fuse_integer_products
from vkq.backend.fusion.lookups import fuse_lookups
from vkq.backend.fusion.narrow_caches import read_narrow_caches
from vkq.backend.fusion.norms import fuse_rms_norms
from vkq.backend.fusion.odd_channels import pad_odd_channels
from vkq.backend.fusion.padding import fold_padding
from vkq.backend.fusion.quantized_inputs import absorb_quantized_inputs
from vkq.backend.fusion.requantization import shorten_requantization
from vkq.backend.fusion.rotary import fuse_rotary_halves
from vkq.backend.fusion.row_quantization import fuse_row_quantization
from vkq.backend.fusion.siblings import join_siblings
from vkq.backend.fusion.single_token import shorten_single_tokens
from vkq.backend.fusion.weights import absorb_weights
from vkq.backend.fusion.window_rows import join_window_rows
from vkq.backend.ir.dataflow import Dataflow

Pass: TypeAlias = Callable[[Dataflow], None]

PASSES: tuple[Pass, ...] = (
    # These look for the patterns that PyTorch's decompositions leave.
    fuse_rms_norms,
    share_key_heads,
    read_narrow_caches,
    fold_padding,
    # These let kernels read codes, and take the products to their final form.
    absorb_weights,
    absorb_quantized_inputs,
    fuse_integer_products,
    fuse_row_quantization,
    fold_column_affine,
    join_siblings,
    join_window_rows,
    fuse_lookups,
    # These merge whatever elementwise work is left.
    fuse_elementwise,
    fuse_rotary_halves,
    shorten_requantization,
    # These settle how each tensor lies in memory, and which calls run each task.
    narrow_activations,
    pad_odd_channels,
    scatter_in_place,
    shorten_single_tokens,
)
