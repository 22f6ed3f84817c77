"""The sizes of a tiny model, under each name that transformers' configurations have for them."""

VOCABULARY = 264
WINDOW = 6  # which the sweep's texts pass several times

_NAMES: dict[int, str] = {
    VOCABULARY: """
        vocab_size decoder_vocab_size unpadded_vocab_size vocab_size_per_layer_input
        entity_vocab_size shape_vocab_size pronunciation_vocab_size src_vocab_size tgt_vocab_size
    """,
    128: """
        max_position_embeddings n_positions n_ctx max_seq_len context_length model_max_length
        max_target_positions max_decoder_position_embeddings
    """,
    96: """
        intermediate_size encoder_ffn_dim decoder_ffn_dim ffn_dim ffn_hidden_size d_ff dff dim_ff
        d_inner hidden_dim mlp_dim feed_forward_size dense_intermediate_size intermediate_size_mlp
        first_dense_intermediate_size mlp_only_intermediate_size
    """,
    64: """
        hidden_size d_model n_embd emb_dim dim embedding_dim word_embed_proj_dim lru_width
        pooler_hidden_size pooler_output_size prediction_head_size out_hidden_size projection_dim
        projection_size image_size decoder_hidden_size encoder_hidden_dim output_dim
        text_hidden_size audio_hidden_size projector_hidden_size alignment_intermediate_size
        fusion_hidden_size reassemble_hidden_size bottleneck_features
    """,
    32: """
        moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size
        shared_experts_intermediate_size moe_shared_expert_intermediate_size expert_ffn_hidden_size
        kv_lora_rank q_lora_rank o_lora_rank hidden_size_per_layer_input laurel_rank hc_lowrank
        embedding_size input_embedding_size output_embedding_size entity_emb_size shape_embed_dim
        pronunciation_embed_dim router_hidden_size embedding_rank classifier_proj_size
    """,
    16: """
        head_dim d_kv d_head dim_head kv_channels attention_head_size qk_nope_head_dim v_head_dim
        swa_head_dim global_head_dim linear_key_head_dim linear_value_head_dim linear_head_dim
        index_head_dim indexer_head_dim query_pre_attn_scalar mamba_d_state ssm_state_size
        state_size
    """,
    8: """
        qk_rope_head_dim rotary_dim num_experts n_routed_experts num_local_experts moe_num_experts
        chunk_size mamba_chunk_size num_queries local_attention
    """,
    WINDOW: "sliding_window sliding_window_size attention_window_size attention_chunk_size",
    4: """
        num_attention_heads n_head n_heads num_heads attention_heads encoder_attention_heads
        decoder_attention_heads num_encoder_attention_heads num_decoder_attention_heads
        swa_num_attention_heads linear_num_value_heads linear_num_heads index_n_heads
    """,
    2: """
        num_key_value_heads swa_num_key_value_heads linear_num_key_heads num_experts_per_tok
        num_experts_per_token moe_k moe_topk n_group num_expert_group
    """,
    1: "topk_group first_k_dense_replace num_dense_layers",
}
SIZES = {name: size for size, names in _NAMES.items() for name in names.split()}
LAYER_COUNTS = [
    "num_hidden_layers",
    "num_layers",
    "n_layer",
    "n_layers",
    "encoder_layers",
    "decoder_layers",
    "depth",
    "num_decoder_layers",
    "num_encoder_layers",
]
