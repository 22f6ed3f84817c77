"""How ExecuTorch's in-tree Vulkan backend launches the hot layers, at commit cff6f4dd32.

It has no plan to read, so its tiles and loops are described here. Only its kernels that multiply
are counted: not its passes that transpose, unfold a convolution's windows, or take a softmax.
"""

import re
from collections.abc import Mapping, Sequence
from math import ceil, prod
from pathlib import Path

from tools.counts.machine_code import Trips
from tools.counts.pipelines import Descriptor, Launch
from tools.hot_layers import CHANNELS, HEADS, IMAGE, KEYS, LINEAR, WIDTH, HotLayer

_GROUP = 32
_ROWS = 128
_WEIGHT_ONLY = {3: 0, 4: LINEAR, 5: _GROUP}
_DYNAMIC = {3: 0, 4: _GROUP // 4}


def launches_in(folder: Path, layer: HotLayer) -> list[Launch]:
    """The folder has its shaders as NAME.glsl and NAME.spv. Empty for any other layer."""

    def launch(
        shader: str,
        workgroup: Sequence[int],
        constants: Mapping[int, int],
        threads: Sequence[int],
        loops: list[Trips],
        bound_bytes: int,
    ) -> Launch:
        source = (folder / f"{shader}.glsl").read_text()
        slots = re.findall(r"layout\(set = 0, binding = (\d+)[^)]*\) (.*)", source)
        return Launch(
            shader,
            (folder / f"{shader}.spv").read_bytes(),
            {int(slot): _descriptor(declaration) for slot, declaration in slots},
            dict(enumerate(workgroup)) | dict(constants),
            push_bytes=128 if "push_constant" in source else 0,
            workgroup=workgroup,
            workgroups=prod(ceil(n / size) for n, size in zip(threads, workgroup, strict=True)),
            loops=loops,
            bound_bytes=bound_bytes,
        )

    k_quads, weights = LINEAR // 4, layer.least_bytes
    tiles_4x8, floats = (LINEAR // 8, _ROWS // 4, 1), _ROWS * LINEAR * 4
    match layer.name:
        case "8da4w_1":
            shader = "linear_dq8ca_q4gsw_coop_texture3d_texture2d_float_zpint8"
            threads, loops = (LINEAR // 8, 1, 64), [Trips(k_quads / 64)]
            return [launch(shader, (1, 1, 64), _DYNAMIC, threads, loops, weights + 8 * LINEAR)]
        case "8da4w_128":
            shader = "linear_dq8ca_q4gsw_tiled_texture3d_texture2d_float_zpint8"
            group_sums = LINEAR * LINEAR // _GROUP * 4
            moved = weights + group_sums + floats // 4 + floats
            return [launch(shader, (8, 8, 1), _DYNAMIC, tiles_4x8, [Trips(LINEAR / _GROUP)], moved)]
        case "4w_1":
            shader = "q4gsw_linear_gemv_coop__w_4x8_nc_buffer_g4w16_texture3d_float"
            threads, loops = (1, LINEAR // 8, 16), [Trips(k_quads / 16)]
            return [launch(shader, (1, 4, 16), _WEIGHT_ONLY, threads, loops, weights + 8 * LINEAR)]
        case "4w_128":
            shader = "q4gsw_linear_gemm__w_4x8_nc_texture3d_float"
            loops = [Trips(LINEAR / _GROUP, [Trips(_GROUP / 4)])]
            return [launch(shader, (8, 8, 1), _WEIGHT_ONLY, tiles_4x8, loops, weights + 2 * floats)]
        case "4w_128_fp16":
            shader = "q4gsw_linear_gemm__tin__w_4x8_nc_texture3d_half"
            threads, loops = (_ROWS // 8, LINEAR // 4, 1), [Trips(k_quads)]
            return [launch(shader, (1, 128, 1), _WEIGHT_ONLY, threads, loops, weights + floats)]
        case "convolution":
            threads, loops = (CHANNELS // 4, IMAGE * IMAGE // 4, 1), [Trips(9 * CHANNELS / 4)]
            moved = weights + IMAGE * IMAGE * (9 * CHANNELS + CHANNELS)
            return [launch("q8ta_conv2d_pw_float", (8, 8, 1), {3: 1, 4: 1}, threads, loops, moved)]
        case "attention_128":
            moved = (
                weights // 2 + HEADS * _ROWS * (WIDTH + KEYS) * 4
            )  # the scores pass through memory
            scoring = "sdpa_compute_attn_weights_tiled_texture3d_texture3d_float"
            by_key, scale = (KEYS // 4, _ROWS // 4, HEADS), {3: 0x3E00_0000}
            adding = "sdpa_compute_out_tiled_texture3d_texture3d_float"
            by_value, with_a_tail = (WIDTH // 4, _ROWS // 4, HEADS), [Trips(KEYS / 4), Trips(0)]
            return [
                launch(scoring, (8, 8, 1), scale, by_key, [Trips(WIDTH / 4)], moved),
                launch(adding, (8, 8, 1), {}, by_value, with_a_tail, moved),
            ]
    return []


def _descriptor(declaration: str) -> Descriptor:
    if declaration.startswith("buffer"):
        return Descriptor.STORAGE_BUFFER
    if re.search(r"sampler\dD", declaration):
        return Descriptor.SAMPLED_IMAGE
    is_image = re.search(r"image\dD", declaration)
    return Descriptor.STORAGE_IMAGE if is_image else Descriptor.UNIFORM_BUFFER
