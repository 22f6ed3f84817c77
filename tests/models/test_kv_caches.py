"""KV caches of fp16 and int8, sliding windows, and the last token's logits."""

import pytest
import torch

from support.programs import assert_each_node_agrees, kernels, load, lower, lower_folded, plans
from support.reference import relative_error
from support.transformers import decoder, in_pieces
from vkq import recipes

pytestmark = pytest.mark.usefixtures("no_gradients")


def state_sizes(edge):
    caches = (each for each in plans(edge)[0]["states"] if each["name"].split("_")[-1].isdigit())
    return sorted(each["size"] for each in caches)


@pytest.mark.parametrize(
    ("family", "kind", "row_bytes", "loss"),
    [("Llama", "fp16", 32, 1e-3), ("Llama", "int8", 24, 1e-2), ("Qwen3", "int8", 24, 1e-2)],
)
def test_attention_reads_a_narrow_cache(family, kind, row_bytes, loss, monkeypatch):
    model, tokens = decoder(family, num_hidden_layers=1, head_dim=16), torch.randint(96, [1, 40])
    program = recipes.export_decoder(model, 48, 40, kv_cache=kind)
    edge = lower_folded(program)
    assert state_sizes(edge) == [2 * 48 * row_bytes] * 2
    assert "attention_append" in kernels(edge)
    assert kernels(edge).count("lookup") == 1  # of the tokens, and none that unpacks a cache
    pte = edge.to_executorch().buffer
    for tuning in ("software", "mobile"):
        monkeypatch.setenv("VKQ_TUNING", tuning)
        logits = in_pieces(load(pte), tokens, [1, 1, 33, 1, 1, 3])
        assert 1e-6 < relative_error(logits, model(tokens).logits) < loss
    for count in (1, 9):
        assert_each_node_agrees(
            program, input_ids=tokens[:, :count], cache_position=torch.arange(count)
        )


@pytest.mark.parametrize("projection", ["k_proj", "v_proj"])
def test_what_an_fp16_cache_cannot_hold_fails_the_call(projection, tuning):
    model, rare = decoder(), 95
    # Only the rare token has this channel, which the projection blows up.
    embeddings, attention = model.model.embed_tokens.weight, model.model.layers[0].self_attn
    embeddings[:, 0], embeddings[rare, 0] = 0, 1
    getattr(attention, projection).weight[-3, 0] = -1e5
    edge = lower_folded(recipes.export_decoder(model, 8, 4, kv_cache="fp16"))
    assert "attention_append" in kernels(edge)
    pte, tokens = edge.to_executorch().buffer, torch.randint(rare, [1, 4])
    for overflowing in ([rare], [3, rare, 5]):
        run = load(pte)
        assert relative_error(in_pieces(run, tokens, [3, 1]), model(tokens).logits) < 1e-3
        with pytest.raises(RuntimeError, match="beyond the range of its fp16 cache"):
            run(torch.tensor([overflowing]), torch.arange(len(overflowing)) + 1)
        with pytest.raises(RuntimeError, match="half written"):
            run(tokens[:, :1], torch.tensor([4]))


def test_packed_rows_alone():
    def round_trip(x):
        rows = torch.ops.vkq.pack_rows(x.transpose(0, 1))
        return rows, torch.ops.vkq.unpack_rows(rows)

    x = torch.randn(3, 5, 12)
    x[0, 0] = 2.5
    rows, values = load(lower(round_trip, [x]))(x)
    expected = torch.ops.quantized.embedding_bag_byte_prepack(x.transpose(0, 1).contiguous())
    assert torch.equal(rows, expected)
    assert torch.equal(values, round_trip(x)[1])


@pytest.mark.parametrize(
    ("family", "settings", "lengths"),
    [
        ("Mistral", {"num_hidden_layers": 1}, [14] * 2),
        ("Gemma3Text", {"layer_types": ["sliding_attention", "full_attention"]}, [14, 14, 48, 48]),
    ],
)
def test_a_sliding_layer_keeps_only_its_window(family, settings, lengths):
    model = decoder(family, sliding_window=8, head_dim=16, **settings)
    edge = lower_folded(recipes.export_decoder(model, 48, 6))
    assert state_sizes(edge) == [2 * length * 16 * 4 for length in lengths]
    assert "attention_append" in kernels(edge)
    run, tokens = load(edge), torch.randint(96, [1, 48])
    expected = model(tokens).logits
    logits = in_pieces(run, tokens, [6, 5, 1, 1, 6, 6, 1, 4, 6, 6, 1, 5])
    assert relative_error(logits, expected) < 1e-4

    def from_position(start):
        return run(tokens[:, start : start + 2], torch.arange(start, start + 2))[0]

    assert relative_error(from_position(42), expected[:, 42:44]) < 1e-4
    with pytest.raises(RuntimeError, match=r"position 20 needs keys .* go back to position 41,"):
        from_position(20)
    with pytest.raises(RuntimeError, match="position 48 lies outside the context of 48"):
        run(tokens[:, :2], torch.tensor([44, 48]))
    assert relative_error(from_position(44), expected[:, 44:46]) < 1e-4
    assert relative_error(in_pieces(run, tokens[:, :17], 6), expected[:, :17]) < 1e-4


def test_only_the_last_tokens_logits():
    model, tokens = decoder(num_hidden_layers=1, vocab_size=4096), torch.randint(4096, [1, 31])
    edge = lower_folded(recipes.export_decoder(model, 32, 31, logits="last"))
    assert sum(plans(edge)[0]["arenas"]) < 31 * 4096 * 4 / 2
    logits = in_pieces(load(edge), tokens, [30, 1])
    assert relative_error(logits, model(tokens).logits[:, -2:]) < 1e-4
