"""A decoder's call is right, or is refused with its cause and with every cache as it was."""

import pytest
import torch
import transformers

import vkq
from support.programs import load, load_methods, lower, lower_folded
from support.reference import relative_error
from support.transformers import decoder
from vkq import recipes

TOKENS = torch.randint(96, (1, 12), generator=torch.Generator().manual_seed(0))

pytestmark = pytest.mark.usefixtures("no_gradients")


@pytest.mark.parametrize("route", [lower_folded, lower])
def test_positions_must_continue_the_conversation(route):
    model = decoder(num_hidden_layers=1, head_dim=16)
    run, expected = load(route(recipes.export_decoder(model, 16, 8))), model(TOKENS).logits

    def assert_refused(positions, message, token=5):
        with pytest.raises(RuntimeError, match=message):
            run(torch.full([1, len(positions)], token), torch.tensor(positions))

    def assert_right(start, end):
        (logits,) = run(TOKENS[:, start:end], torch.arange(start, end))
        assert relative_error(logits, expected[:, start:end]) < 1e-4

    assert_refused([3], "position 3 follows nothing")
    run(95 - TOKENS[:, :8], torch.arange(8))  # an earlier conversation
    assert_right(0, 2)
    assert_refused([7], "position 7 does not follow 1")
    assert_right(2, 5)
    assert_refused([0, 9, 4], "position 9 does not follow 0")
    assert_refused([1, 2, 3, 4, 9, 10, 11, 12], "position 9 does not follow 4")
    assert_refused([1, 1], "position 1 does not follow 1")
    assert_refused([-1], "position -1 lies outside the context of 16")
    assert_refused([2], "index 96 lies outside the table", token=96)
    assert_refused([1, 2], "index 96 lies outside the table", token=96)
    assert_right(5, 6)
    assert_right(3, 11)
    with vkq.fresh_state():
        assert_refused([11], "position 11 follows nothing")


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_the_decoder_takes_only_the_source_that_was_encoded_last(precision):
    sizes = {"vocab_size": 96, "d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 1}
    config = transformers.T5Config(**sizes, num_heads=4, decoder_start_token_id=0)
    model, one, other = transformers.T5ForConditionalGeneration(config).eval(), TOKENS, 95 - TOKENS
    programs = recipes.export_encoder_decoder(model, one, 16, 4, max_source=20)
    pte = vkq.export(programs, precision=precision)
    encoder, text_decoder = load_methods(pte.buffer, "encoder", "text_decoder")

    def encode(source):
        return encoder(source)[0]

    def decode(*args):
        return text_decoder(*args)[0]

    first = encode(one).clone()
    decode(TOKENS[:, :3], first, torch.arange(3))
    second = encode(other).clone()
    for stale in (first, second[:, :5].contiguous()):
        with pytest.raises(RuntimeError, match="not the result of the last call of 'encoder'"):
            decode(TOKENS[:, :3], stale, torch.arange(3))
    with pytest.raises(RuntimeError, match="position 3 follows nothing"):
        decode(TOKENS[:, 3:4], second, torch.tensor([3]))
    logits = decode(TOKENS[:, :3], second, torch.arange(3))
    expected = model(other, decoder_input_ids=TOKENS[:, :3]).logits
    assert relative_error(logits, expected) < {"fp32": 1e-4, "fp16": 1e-2}[precision]
