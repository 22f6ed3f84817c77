"""The model families that the tests run, each as a tiny random model."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
import transformers


@dataclass(frozen=True)
class Family:
    name: str
    architecture: str  # transformers' class
    settings: dict[str, Any]
    checkpoint: str = ""  # the real weights that `./dev bench` runs

    def tiny(self, **changes: Any) -> Any:
        kind = getattr(transformers, self.architecture)
        torch.manual_seed(0)
        return kind(kind.config_class(**deepcopy(self.settings) | changes)).eval()


_LAYERS = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
}
# Its weights are large enough for the earlier tokens to matter. The tests' tokenizer fits it.
_TEXT = _LAYERS | {
    "vocab_size": 264,
    "initializer_range": 0.1,
    "bos_token_id": 0,
    "eos_token_id": 1,
}
_DECODER = _TEXT | {"num_key_value_heads": 2, "pad_token_id": 0}
_VISION = _LAYERS | {"image_size": 32, "patch_size": 8}
_SLIDING_AND_FULL = {
    "num_hidden_layers": 2,
    "layer_types": ["sliding_attention", "full_attention"],
    "sliding_window": 6,
    "head_dim": 16,
}
_QWEN_TEXT = _DECODER | {"rope_parameters": {"rope_type": "default", "mrope_section": [4, 2, 2]}}
_QWEN_VISION = {
    "depth": 2,
    "hidden_size": 32,
    "intermediate_size": 32,
    "out_hidden_size": 64,
    "num_heads": 2,
    "patch_size": 8,
    "initializer_range": 0.1,
}
_TWO_STACKS = {"d_model": 64} | {
    f"{stack}_{name}": size
    for stack in ("encoder", "decoder")
    for name, size in [("layers", 1), ("attention_heads", 4), ("ffn_dim", 96)]
}
_SEQ2SEQ = {
    "vocab_size": 264,
    "pad_token_id": 0,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "decoder_start_token_id": 0,
}
_RESNET = {
    "embedding_size": 8,
    "hidden_sizes": [16, 16, 32, 32],
    "depths": [1, 1, 1, 1],
    "layer_type": "basic",
}

_RT_DETR_BACKBONE = {
    "model_type": "rt_detr_resnet",
    "out_indices": [3, 4],
    "layer_type": "bottleneck",
}

KINDS = {
    "Language model": [
        Family("Llama", "LlamaForCausalLM", _DECODER, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    ],
    "Mixture of experts": [
        Family(
            "Qwen3-MoE",
            "Qwen3MoeForCausalLM",
            _DECODER | {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 32},
        ),
        Family(
            "DeepSeek-V3",
            "DeepseekV3ForCausalLM",
            _DECODER
            | {"num_key_value_heads": 4, "kv_lora_rank": 32, "q_lora_rank": 32}
            | {"qk_rope_head_dim": 8, "qk_nope_head_dim": 16, "v_head_dim": 16}
            | {"n_routed_experts": 8, "n_group": 2, "topk_group": 1, "num_experts_per_tok": 2}
            | {"first_k_dense_replace": 0, "moe_intermediate_size": 32},
        ),
        Family(
            "GPT-OSS",
            "GptOssForCausalLM",
            _DECODER | {"num_local_experts": 8, "head_dim": 16, "sliding_window": 64},
        ),
    ],
    "Recurrent or hybrid": [
        Family(
            "LFM2",
            "Lfm2ForCausalLM",
            _DECODER
            | {
                "num_hidden_layers": 2,
                "layer_types": ["conv", "full_attention"],
                "block_auto_adjust_ff_dim": False,
            },
        ),
        Family(
            "Qwen3.5",
            "Qwen3_5ForCausalLM",
            _DECODER
            | {
                "num_hidden_layers": 2,
                "layer_types": ["linear_attention", "full_attention"],
                "head_dim": 32,
            }
            | {"linear_key_head_dim": 32, "linear_value_head_dim": 16}
            | {"linear_num_key_heads": 2, "linear_num_value_heads": 4},
        ),
        Family("Mamba", "MambaForCausalLM", _TEXT | {"intermediate_size": 128}),
        Family(
            "Mamba-2",
            "Mamba2ForCausalLM",
            _TEXT
            | {"num_heads": 8, "head_dim": 16, "n_groups": 2, "state_size": 24, "chunk_size": 8},
        ),
        Family(
            "Falcon-H1",
            "FalconH1ForCausalLM",
            _DECODER
            | {"mamba_d_ssm": 64, "mamba_n_heads": 4, "mamba_d_state": 16, "mamba_chunk_size": 8},
        ),
    ],
    "Encoder-decoder": [
        Family(
            "Whisper",
            "WhisperForConditionalGeneration",
            _TWO_STACKS
            | _SEQ2SEQ
            | {"max_source_positions": 50, "max_target_positions": 32, "init_std": 0.1},
            "openai/whisper-tiny",
        ),
        Family(
            "T5",
            "T5ForConditionalGeneration",
            _SEQ2SEQ | {"d_model": 64, "d_ff": 96, "d_kv": 16, "num_heads": 4, "num_layers": 1},
            "google/flan-t5-small",
        ),
        Family(
            "BART",
            "BartForConditionalGeneration",
            _TWO_STACKS | _SEQ2SEQ | {"max_position_embeddings": 32, "init_std": 0.1},
        ),
        Family(
            "TrOCR",
            "VisionEncoderDecoderModel",
            _SEQ2SEQ
            | {"encoder": _VISION | {"model_type": "vit"}}
            | {"decoder": _TWO_STACKS | _SEQ2SEQ | {"model_type": "trocr", "init_std": 0.1}},
        ),
    ],
    "Vision-language": [
        Family(
            "SmolVLM",
            "SmolVLMForConditionalGeneration",
            {
                "text_config": _DECODER,
                "vision_config": _VISION,
                "image_token_id": 259,
                "pad_token_id": 0,
            },
            "HuggingFaceTB/SmolVLM-256M-Instruct",
        ),
        Family(
            "Gemma 3",
            "Gemma3ForConditionalGeneration",
            {"vision_config": _VISION, "image_token_index": 259, "mm_tokens_per_image": 4}
            | {"text_config": _DECODER | _SLIDING_AND_FULL},
        ),
        Family(
            "Qwen2.5-VL",
            "Qwen2_5_VLForConditionalGeneration",
            {"text_config": _QWEN_TEXT, "image_token_id": 259}
            | {"vision_config": _QWEN_VISION | {"window_size": 16, "fullatt_block_indexes": [1]}},
        ),
        Family(
            "Qwen3-VL",
            "Qwen3VLForConditionalGeneration",
            {"text_config": _QWEN_TEXT | {"head_dim": 16}, "image_token_id": 259}
            | {"vision_config": _QWEN_VISION | {"deepstack_visual_indexes": [0]}},
        ),
    ],
    "Dual encoder": [
        Family(
            "CLIP",
            "CLIPModel",
            {"text_config": _TEXT, "vision_config": _VISION, "projection_dim": 32},
        ),
        Family(
            "SigLIP",
            "SiglipModel",
            {"text_config": _TEXT, "vision_config": _VISION},
            "google/siglip-base-patch16-224",
        ),
    ],
    "Text encoder": [
        Family("BERT", "BertModel", _TEXT, "sentence-transformers/all-MiniLM-L6-v2"),
    ],
    "Image model": [
        Family("ViT", "ViTForImageClassification", _VISION, "google/vit-base-patch16-224"),
        Family(
            "ResNet",
            "ResNetForImageClassification",
            _RESNET | {"image_size": 32},
            "microsoft/resnet-50",
        ),
    ],
    "Detector": [
        Family(
            "DETR",
            "DetrForObjectDetection",
            _TWO_STACKS
            | {
                "image_size": 64,
                "num_queries": 10,
                "backbone_config": _RESNET | {"model_type": "resnet"},
            },
            "facebook/detr-resnet-50",
        ),
        Family(
            "RT-DETR",
            "RTDetrForObjectDetection",
            _TWO_STACKS
            | {
                "image_size": 64,
                "num_queries": 10,
                "initializer_range": 0.1,
                "num_feature_levels": 2,
            }
            | {"backbone_config": _RESNET | _RT_DETR_BACKBONE}
            | {"encoder_in_channels": [32, 32], "feat_strides": [16, 32], "encode_proj_layers": [1]}
            | {"encoder_hidden_dim": 64, "decoder_in_channels": [64, 64]},
        ),
    ],
    "Audio model": [
        Family(
            "wav2vec2",
            "Wav2Vec2ForCTC",
            _LAYERS
            | {
                "conv_dim": [16] * 3,
                "conv_stride": [5, 4, 4],
                "conv_kernel": [10, 8, 4],
                "num_conv_pos_embeddings": 16,
                "num_conv_pos_embedding_groups": 4,
            },
            "facebook/wav2vec2-base-960h",
        ),
    ],
}
FAMILIES = {family.name: family for families in KINDS.values() for family in families}
