"""The sizes of a tiny model, under each name that transformers' configurations have for them."""

from typing import Any

VOCABULARY = 264
WINDOW = 6  # which the sweep's texts pass several times

_NAMES: dict[int, str] = {
    VOCABULARY: """vocab_size decoder_vocab_size unpadded_vocab_size vocab_size_per_layer_input
        entity_vocab_size shape_vocab_size pronunciation_vocab_size src_vocab_size tgt_vocab_size""",
    128: """max_position_embeddings n_positions n_ctx max_seq_len context_length model_max_length
        max_target_positions max_decoder_position_embeddings""",
    96: """intermediate_size encoder_ffn_dim decoder_ffn_dim ffn_dim ffn_hidden_size d_ff dff dim_ff
        d_inner hidden_dim mlp_dim feed_forward_size dense_intermediate_size intermediate_size_mlp
        first_dense_intermediate_size mlp_only_intermediate_size""",
    64: """hidden_size d_model n_embd emb_dim dim embedding_dim word_embed_proj_dim lru_width
        pooler_hidden_size pooler_output_size prediction_head_size out_hidden_size projection_dim
        projection_size image_size decoder_hidden_size encoder_hidden_dim output_dim text_hidden_size
        audio_hidden_size projector_hidden_size alignment_intermediate_size fusion_hidden_size""",
    32: """moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size
        shared_experts_intermediate_size moe_shared_expert_intermediate_size expert_ffn_hidden_size
        kv_lora_rank q_lora_rank o_lora_rank hidden_size_per_layer_input laurel_rank hc_lowrank
        embedding_size input_embedding_size output_embedding_size entity_emb_size shape_embed_dim
        pronunciation_embed_dim router_hidden_size embedding_rank classifier_proj_size""",
    16: """head_dim d_kv d_head dim_head kv_channels attention_head_size qk_nope_head_dim v_head_dim
        swa_head_dim global_head_dim linear_key_head_dim linear_value_head_dim linear_head_dim
        index_head_dim indexer_head_dim query_pre_attn_scalar mamba_d_state ssm_state_size state_size""",
    8: """qk_rope_head_dim rotary_dim num_experts n_routed_experts num_local_experts moe_num_experts
        chunk_size mamba_chunk_size num_queries local_attention""",
    WINDOW: "sliding_window sliding_window_size attention_window_size attention_chunk_size",
    4: """num_attention_heads n_head n_heads num_heads attention_heads encoder_attention_heads
        decoder_attention_heads num_encoder_attention_heads num_decoder_attention_heads
        swa_num_attention_heads linear_num_value_heads linear_num_heads index_n_heads""",
    2: """num_key_value_heads swa_num_key_value_heads linear_num_key_heads num_experts_per_tok
        num_experts_per_token moe_k moe_topk n_group num_expert_group""",
    1: "topk_group first_k_dense_replace num_dense_layers",
}
SIZES = {name: size for size, names in _NAMES.items() for name in names.split()}
LAYER_COUNTS = ["num_hidden_layers", "num_layers", "n_layer", "n_layers", "encoder_layers", "decoder_layers", "depth", "num_decoder_layers", "num_encoder_layers"]

# What those names do not settle, by model type or by class.
_SLIDING_AND_FULL = ["sliding_attention", "full_attention"]
_MAMBA_HEADS = {"mamba_n_heads": 8}
_FOUR_STAGES = {"hidden_sizes": [32, 32, 64, 64]}
_SWIN = {"embed_dim": 12, "window_size": 2, "num_heads": [1, 2, 2, 4]}
_SHARED_KEYS = {
    "num_hidden_layers": 4,
    "layer_types": _SLIDING_AND_FULL * 2,
    "num_kv_shared_layers": 2,
}
_RESNET_BACKBONE = {
    "backbone_config": {"model_type": "resnet", "depths": [1] * 4, "out_indices": [4]} | _FOUR_STAGES
}
_HEADS_OF_BEIT = {"num_hidden_layers": 4, "out_indices": [1, 2, 3, 4], "pool_scales": [1, 2]}
_FOUR_LAYERS = {"num_hidden_layers": 4, "backbone_out_indices": [0, 1, 2, 3]}


def _rope_over_a_grid(*sections: int) -> dict[str, Any]:
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": list(sections)}
    return {"rope_parameters": rope}


_INDEXER = {"indexer_n_heads": 2, "indexer_kv_heads": 1, "indexer_head_dim": 16}
OWN_SETTINGS: dict[str, dict[str, Any]] = {
    "align_vision_model": {"width_coefficient": 0.25, "depth_coefficient": 0.25, "hidden_dim": 320},
    "align": {"projection_dim": 80},
    "chameleon": {"vocabulary_map": {"<image>": 263}},
    "conditional_detr": _RESNET_BACKBONE,
    "cosmos3_edge_text": _rope_over_a_grid(4, 2, 2),
    "dab-detr": _RESNET_BACKBONE,
    "deepseek_ocr2_text": {"mlp_layer_types": ["dense", "sparse"]},
    "deformable_detr": _RESNET_BACKBONE,
    "detr": _RESNET_BACKBONE,
    "dpt": _FOUR_LAYERS,
    "emu3": {"vocabulary_map": {"<image>": 263, "<|extra_200|>": 262}},
    "ernie4_5_vl_moe_text": _rope_over_a_grid(3, 3, 2) | {"moe_intermediate_size": [32, 32]},
    "florence_vision": {"embed_dim": [16, 32, 32, 64], "window_size": 2},
    "glm4v_moe_text": _rope_over_a_grid(2, 1, 1),
    "glm4v_text": _rope_over_a_grid(4, 2, 2),
    "glm_ocr_text": _rope_over_a_grid(4, 2, 2),
    "hunyuan_vl_text": {"head_dim": 16},
    "hy_v4_vl_text": _rope_over_a_grid(2, 1, 1),
    "janus_vqgan": {"base_channels": 32, "channel_multiplier": [1], "image_token_embed_dim": 64},
    "kosmos_2_5_text_model": {"embed_dim": 64, "layers": 2},
    "kosmos_2_text_model": {"embed_dim": 64, "layers": 2},
    "led": {"attention_window": 8},
    "paddleocr_vl_text": _rope_over_a_grid(4, 2, 2),
    "qwen2_5_omni_text": _rope_over_a_grid(4, 2, 2),
    "qwen2_5_vl_text": _rope_over_a_grid(4, 2, 2),
    "qwen2_vl_text": _rope_over_a_grid(4, 2, 2),
    "qwen2_vl_vision": {"embed_dim": 32},
    "table-transformer": _RESNET_BACKBONE,
    "wav2vec2-bert": {"vocab_size": 32},
    "wav2vec2-conformer": {"vocab_size": 32},
    "BeitForSemanticSegmentation": _HEADS_OF_BEIT,
    "Data2VecVisionForSemanticSegmentation": _HEADS_OF_BEIT,
    "bamba": _MAMBA_HEADS | {"attn_layer_indices": [1]},
    "bit": _FOUR_STAGES | {"num_groups": 4},
    "blt": {"encoder_hash_byte_group_vocab": 101},
    "blt_local_decoder": {"hidden_size_global": 64},
    "blt_local_encoder": {"hidden_size_global": 64},
    "cohere_compass_text": {
        "rope_parameters": {
            "full_attention": {
                "rope_type": "default",
                "rope_theta": 1e4,
                "mrope_section": [4, 2, 2],
            }
        }
    },
    "convnext": _FOUR_STAGES,
    "convnextv2": _FOUR_STAGES,
    "cvt": {"embed_dim": [32, 32, 64], "num_heads": [1, 2, 2], "depth": [1, 2, 3]},
    "dbrx": {"attn_config": {"rope_theta": 1e4, "clip_qkv": 8.0}},
    "deepseek_v2": {"num_experts_per_tok": 2},
    "donut-swin": _SWIN,
    "dory": {"num_hidden_layers": 3, "n_input_layers": 1, "n_output_layers": 1}
    | {"layer_types": [*_SLIDING_AND_FULL, "sliding_attention"]},
    "dots1": {"n_shared_experts": 1, "n_routed_experts": 8, "num_experts_per_tok": 2},
    "dots3_note_audio_encoder": {"adapter_input_size": 64, "adapter_out_dim": 64},
    "dots3_note_vision_encoder": {"adapter_in_dim": 64, "adapter_out_dim": 64},
    "dots3_note_text": {"head_dim": 24, "num_key_value_heads": 4, "swa_head_dim": 24}
    | {"swa_qk_nope_head_dim": 16, "swa_v_head_dim": 16}
    | {"swa_num_attention_heads": 4, "swa_num_key_value_heads": 4},
    "efficientnet": {"width_coefficient": 0.25, "depth_coefficient": 0.25, "hidden_dim": 320},
    "esm": {"vocab_size": VOCABULARY, "pad_token_id": 1, "mask_token_id": 2},
    "falcon_h1": _MAMBA_HEADS | {"mamba_d_ssm": 64},
    "focalnet": {"embed_dim": 16},
    "gemma3n_text": _SHARED_KEYS
    | {"intermediate_size": 96, "activation_sparsity_pattern": [0.95, 0.0, 0.0, 0.0]},
    "gemma4_text": _SHARED_KEYS | {"global_head_dim": 32},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]], "window_size": WINDOW},
    "granitemoehybrid": _MAMBA_HEADS | {"layer_types": ["linear_attention", "full_attention"]},
    "hgnet_v2": {"stage_mid_channels": [16] * 4, "stage_numb_of_layers": [2] * 4}
    | {"stage_in_channels": [48, 32, 32, 64], "stage_out_channels": [32, 32, 64, 64]}
    | _FOUR_STAGES,
    "hiera": {"embed_dim": 16},
    "hunyuan_v1_dense": {"head_dim": 16},
    "hunyuan_v1_moe": {"head_dim": 16},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "kolibri1_1": {
        "num_hidden_layers": 2,
        "layer_types": ["sliding_attention", "indexed_attention"],
    }
    | {"kv_source_layers": None, "index_num_heads": 2, "index_topk": 16},
    "layoutlmv3": {"hidden_size": 96, "coordinate_size": 16, "shape_size": 16},
    "lfm2": {"layer_types": ["conv", "full_attention"], "num_hidden_layers": 2},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"]},
    "lilt": {"hidden_size": 96},
    "longcat_flash": {"head_dim": 8, "zero_expert_num": 2, "num_layers": 1},
    "longformer": {"attention_window": 8},
    "mamba2": {"num_heads": 8, "n_groups": 2},
    "ministral": {"head_dim": 16},
    "moshi": {"sliding_window": 128},  # as long as its context, as in its checkpoints
    "nemotron": {"num_key_value_heads": 2},
    "nemotron_h": {"mamba_num_heads": 8, "mamba_head_dim": 16, "n_groups": 2},
    "perceiver": {"d_latents": 64, "num_latents": 16, "num_self_attends_per_block": 2},
    "poolformer": _FOUR_STAGES,
    "pvt": _FOUR_STAGES | {"num_attention_heads": [1, 2, 2, 4], "num_labels": 2},
    "qwen4_exp_text": _INDEXER | {"indexer_budget": 2048, "indexer_compress_ratio": 4},
    "recurrent_gemma": {"num_hidden_layers": 3},
    "reformer": {"axial_pos_embds_dim": [32, 32], "axial_pos_shape": [8, 16]},
    "regnet": _FOUR_STAGES | {"groups_width": 8},
    "resnet": _FOUR_STAGES,
    "shieldgemma2": {"yes_token_index": 3, "no_token_index": 4},
    "squeezebert": {"embedding_size": 64},
    "swin": _SWIN,
    "swinv2": _SWIN,
    "xlstm": {"hidden_size": 128, "embedding_dim": 128, "num_heads": 1},
    "xmod": {"default_language": "en_XX"},
    "zamba": {
        "num_hidden_layers": 3,
        "layers_block_type": ["linear_attention", "hybrid", "hybrid"],
    },
}
