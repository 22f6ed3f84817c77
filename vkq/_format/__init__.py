"""What a .pte with vkq delegates holds, and how to read one.

Nothing in this package imports PyTorch, so that `vkq inspect` answers at once.
"""

import struct
from enum import IntFlag

BACKEND_ID = "VkqBackend"

# The keys of a delegate's compile specs.
EXTERNAL_WEIGHTS = "external_weights"  # names the .ptd file of its weights
PRECISION = "precision"
GPUS = "gpus"  # names, with commas between them
SHARE_BY_NAME = "share_by_name"  # has no value

# The constant methods in which `export_pretrained` describes a model.
KIND, TASK = "get_kind", "get_task"
INPUT_NAMES, OUTPUT_NAMES = "get_input_names", "get_output_names"  # as transformers has them
EMBEDDING = "sentence_embedding"  # the output name of a sentence encoder's embedding
# What a sentence encoder's texts need before they are tokenized.
PROMPT_NAMES, PROMPTS = "get_prompt_names", "get_prompts"
DEFAULT_PROMPT_NAME, LOWERCASES = "get_default_prompt_name", "get_lowercases"

# A decoder's second method. It takes what `forward` does, and returns the likeliest next tokens.
# Its name sorts after that one, since some runners call a file's first method.
CANDIDATES = "top_logits"

# The buffers of a decoder's KV cache, [1, heads, rows, width], end in these and a layer's number.
CACHE_NAMES = ("keys_", "values_")
FILLED_ROWS = "positions.written"  # the buffer beside them that counts their rows in use

FORMAT_VERSION = 3
MAGIC = b"VKQP"
HEADER = struct.Struct("<4sIII")  # of a plan: magic, format version, size and CRC-32 of the rest


class Feature(IntFlag):
    """A tuning uses one only where the device accelerates it."""

    NONE = 0
    INTEGER_DOT = 1  # of four packed signed bytes
    MIXED_DOT = 2  # of signed with unsigned ones
    FLOAT16 = 4  # arithmetic
    SUBGROUPS = 8  # shuffles, in subgroups that are full
    COOPERATIVE_MATRIX = 16
    TEXEL_BUFFERS = 32  # no device counts as accelerating them, so the tuner must pick them
