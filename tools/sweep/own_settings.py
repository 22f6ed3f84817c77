"""What the common sizes do not settle in a tiny model, by its model type or by its class."""

from typing import Any

from tools.sweep.sizes import VOCABULARY, WINDOW

_SLIDING_AND_FULL = ["sliding_attention", "full_attention"]
_MAMBA_HEADS = {"mamba_n_heads": 8}
_FOUR_STAGES = {"hidden_sizes": [32, 32, 64, 64]}
_SWIN = {"embed_dim": 12, "window_size": 2, "num_heads": [1, 2, 2, 4]}
_SHARED_KEYS = {
    "num_hidden_layers": 4,
    "layer_types": _SLIDING_AND_FULL * 2,
    "num_kv_shared_layers": 2,
}
_RESNET = {"model_type": "resnet", "depths": [1, 1, 1, 1]} | _FOUR_STAGES
_RESNET_BACKBONE = {"backbone_config": _RESNET | {"out_indices": [4]}}
_LAST_THREE_STAGES = _RESNET | {"model_type": "rt_detr_resnet", "out_indices": [2, 3, 4]}
_HEADS_OF_BEIT = {"num_hidden_layers": 4, "out_indices": [1, 2, 3, 4], "pool_scales": [1, 2]}
_FOUR_LAYERS = {"num_hidden_layers": 4, "backbone_out_indices": [0, 1, 2, 3]}


def _rope_over_a_grid(*sections: int) -> dict[str, Any]:
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": list(sections)}
    return {"rope_parameters": rope}


_GEMMA4_TOWER = {
    "model_type": "gemma4_vision",
    "hidden_size": 48,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
}
_INDEXER = {"indexer_n_heads": 2, "indexer_kv_heads": 1, "indexer_head_dim": 16}
OWN_SETTINGS: dict[str, dict[str, Any]] = {
    "align": {"projection_dim": 80},
    "align_vision_model": {"width_coefficient": 0.25, "depth_coefficient": 0.25, "hidden_dim": 320},
    "aria": {"projector_patch_to_query_dict": {4: 4}},
    "bamba": _MAMBA_HEADS | {"attn_layer_indices": [1]},
    "BeitForSemanticSegmentation": _HEADS_OF_BEIT,
    "bit": _FOUR_STAGES | {"num_groups": 4},
    "blt": {"encoder_hash_byte_group_vocab": 101},
    "blt_local_decoder": {"hidden_size_global": 64},
    "blt_local_encoder": {"hidden_size_global": 64},
    "chameleon": {"vocabulary_map": {"<image>": 263}},
    "cohere_asr": {"encoder_config": {"num_mel_bins": 128}},
    "cohere_compass_text": {
        "rope_parameters": {
            "full_attention": {
                "rope_type": "default",
                "rope_theta": 1e4,
                "mrope_section": [4, 2, 2],
            }
        }
    },
    "conditional_detr": _RESNET_BACKBONE,
    "convnext": _FOUR_STAGES,
    "convnextv2": _FOUR_STAGES,
    "cosmos3_edge_text": _rope_over_a_grid(4, 2, 2),
    "cvt": {"embed_dim": [32, 32, 64], "num_heads": [1, 2, 2], "depth": [1, 2, 3]},
    "d_fine": {"backbone_config": _LAST_THREE_STAGES, "encoder_in_channels": [32, 64, 64]}
    | {"decoder_layers": 3},
    "dab-detr": _RESNET_BACKBONE,
    "Data2VecVisionForSemanticSegmentation": _HEADS_OF_BEIT,
    "dbrx": {"attn_config": {"rope_theta": 1e4, "clip_qkv": 8.0}},
    "deepseek_ocr2_text": {"mlp_layer_types": ["dense", "sparse"], "num_experts_per_tok": 2},
    "deepseek_v2": {"num_experts_per_tok": 2},
    "deformable_detr": _RESNET_BACKBONE,
    "deimv2": {"decoder_layers": 3},
    "detr": _RESNET_BACKBONE,
    "donut-swin": _SWIN,
    "dory": {"num_hidden_layers": 3, "n_input_layers": 1, "n_output_layers": 1}
    | {"layer_types": [*_SLIDING_AND_FULL, "sliding_attention"]},
    "dots1": {"n_shared_experts": 1, "n_routed_experts": 8, "num_experts_per_tok": 2},
    "dots3_note_audio_encoder": {"adapter_input_size": 64, "adapter_out_dim": 64},
    "dots3_note_text": {"head_dim": 24, "num_key_value_heads": 4, "swa_head_dim": 24}
    | {"swa_qk_nope_head_dim": 16, "swa_v_head_dim": 16}
    | {"swa_num_attention_heads": 4, "swa_num_key_value_heads": 4},
    "dots3_note_vision_encoder": {"adapter_in_dim": 64, "adapter_out_dim": 64},
    "dpt": _FOUR_LAYERS,
    "efficientnet": {"width_coefficient": 0.25, "depth_coefficient": 0.25, "hidden_dim": 320},
    "emu3": {"vocabulary_map": {"<image>": 263, "<|extra_200|>": 262}},
    "encoder-decoder": {"decoder": {"is_decoder": True, "add_cross_attention": True}},
    "ernie4_5_vl_moe_text": _rope_over_a_grid(3, 3, 2) | {"moe_intermediate_size": [32, 32]},
    "esm": {"vocab_size": VOCABULARY, "pad_token_id": 1, "mask_token_id": 2},
    "falcon_h1": _MAMBA_HEADS | {"mamba_d_ssm": 64},
    "florence_vision": {"embed_dim": [16, 32, 32, 64], "window_size": 2},
    "focalnet": {"embed_dim": 16},
    "Gemma3ForConditionalGeneration": {"mm_tokens_per_image": 4},
    "gemma3n_text": _SHARED_KEYS
    | {"intermediate_size": 96, "activation_sparsity_pattern": [0.95, 0.0, 0.0, 0.0]},
    "Gemma4ForConditionalGeneration": {"vision_config": _GEMMA4_TOWER},
    "Gemma4UnifiedForConditionalGeneration": {
        "vision_config": {
            "model_type": "gemma4_unified_vision",
            "mm_embed_dim": 64,
            "output_proj_dims": 64,
        }
    },
    "gemma4_text": _SHARED_KEYS | {"global_head_dim": 32},
    "glm4v_moe_text": _rope_over_a_grid(2, 1, 1),
    "glm4v_text": _rope_over_a_grid(4, 2, 2),
    "glm_ocr_text": _rope_over_a_grid(4, 2, 2),
    "gpt_neo": {"attention_types": [[["global", "local"], 1]], "window_size": WINDOW},
    "granitemoehybrid": _MAMBA_HEADS | {"layer_types": ["linear_attention", "full_attention"]},
    "hgnet_v2": {"stage_mid_channels": [16] * 4, "stage_numb_of_layers": [2] * 4}
    | {"stage_in_channels": [48, 32, 32, 64], "stage_out_channels": [32, 32, 64, 64]}
    | _FOUR_STAGES,
    "hiera": {"embed_dim": 16},
    "hunyuan_v1_dense": {"head_dim": 16},
    "hunyuan_v1_moe": {"head_dim": 16},
    "hunyuan_vl_text": {"head_dim": 16},
    "hy_v4_vl_text": _rope_over_a_grid(2, 1, 1),
    "internvl_vision": {"image_size": [56, 56]},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "janus_vqgan": {"base_channels": 32, "channel_multiplier": [1], "image_token_embed_dim": 64},
    "kolibri1_1": {
        "num_hidden_layers": 2,
        "layer_types": ["sliding_attention", "indexed_attention"],
    }
    | {"kv_source_layers": None, "index_num_heads": 2, "index_topk": 16},
    "kosmos_2_5_text_model": {"embed_dim": 64, "layers": 2},
    "kosmos_2_text_model": {"embed_dim": 64, "layers": 2},
    "layoutlmv3": {"hidden_size": 96, "coordinate_size": 16, "shape_size": 16},
    "led": {"attention_window": 8},
    "lfm2": {"layer_types": ["conv", "full_attention"], "num_hidden_layers": 2},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"]},
    "lilt": {"hidden_size": 96},
    "longcat_flash": {"head_dim": 8, "zero_expert_num": 2, "num_layers": 1},
    "longformer": {"attention_window": 8},
    "lw_detr": {"image_size": 256},
    "lw_detr_vit": {"image_size": 256, "window_block_indices": [0], "out_indices": [2]},
    "mamba2": {"num_heads": 8, "n_groups": 2},
    "ministral": {"head_dim": 16},
    "moshi": {"sliding_window": 128},  # as long as its context, as in its checkpoints
    "nemotron": {"num_key_value_heads": 2},
    "nemotron_h": {"mamba_num_heads": 8, "mamba_head_dim": 16, "n_groups": 2},
    "paddleocr_vl_text": _rope_over_a_grid(4, 2, 2),
    "perceiver": {"d_latents": 64, "num_latents": 16, "num_self_attends_per_block": 2},
    "poolformer": _FOUR_STAGES,
    "pvt": _FOUR_STAGES | {"num_attention_heads": [1, 2, 2, 4], "num_labels": 2},
    "qianfan_ocr_vision": {"image_size": [56, 56]},
    "qwen2_5_omni_text": _rope_over_a_grid(4, 2, 2),
    "qwen2_5_vl_text": _rope_over_a_grid(4, 2, 2),
    "qwen2_vl_text": _rope_over_a_grid(4, 2, 2),
    "qwen2_vl_vision": {"embed_dim": 32},
    "qwen4_exp_text": _INDEXER | {"indexer_budget": 2048, "indexer_compress_ratio": 4},
    "recurrent_gemma": {"num_hidden_layers": 3},
    "reformer": {"axial_pos_embds_dim": [32, 32], "axial_pos_shape": [8, 16]},
    "regnet": _FOUR_STAGES | {"groups_width": 8},
    "resnet": _FOUR_STAGES,
    "rt_detr": {"backbone_config": _LAST_THREE_STAGES, "encoder_in_channels": [32, 64, 64]},
    "rt_detr_v2": {"backbone_config": _LAST_THREE_STAGES, "encoder_in_channels": [32, 64, 64]}
    | {"decoder_layers": 3},
    "shieldgemma2": {"yes_token_index": 3, "no_token_index": 4},
    "squeezebert": {"embedding_size": 64},
    "swin": _SWIN,
    "swinv2": _SWIN,
    "table-transformer": _RESNET_BACKBONE,
    "upernet": {"backbone_config": _RESNET | {"out_indices": [1, 2, 3, 4]}, "pool_scales": [1, 2]},
    "wav2vec2-bert": {"vocab_size": 32},
    "wav2vec2-conformer": {"vocab_size": 32},
    "xlstm": {"hidden_size": 128, "embedding_dim": 128, "num_heads": 1},
    "xmod": {"default_language": "en_XX"},
    "zamba": {
        "num_hidden_layers": 3,
        "layers_block_type": ["linear_attention", "hybrid", "hybrid"],
    },
}
