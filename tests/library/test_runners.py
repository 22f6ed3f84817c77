"""What ExecuTorch's own runners need beside a .pte."""

import string

import pytest
import torch
import transformers
from executorch.extension.llm.runner import GenerationConfig, TextLLMRunner

import vkq
from support.transformers import text_decoder
from vkq._files.side_files import SideFiles
from vkq._models.runner_tokenizer import prepare_for_runners


def llama_tokenizer():
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    pieces += [*string.ascii_letters, "▁", "▁t"]
    vocabulary = {piece: i for i, piece in enumerate(pieces)}
    return transformers.LlamaTokenizer(vocabulary, [("▁", "t")], add_bos_token=True)


@torch.no_grad()
def test_the_runner_reads_llamas_tokenizer_and_stops_at_the_end_of_the_context(tmp_path):
    tokenizer = llama_tokenizer()
    model = text_decoder(vocab_size=len(tokenizer), bos_token_id=1, eos_token_id=2)
    model.lm_head.weight[259:311] *= 10  # so that it writes letters
    for each in (model, tokenizer):
        each.save_pretrained(tmp_path / "model")
    exact = {"scheme": "float", "kv_cache": "fp32", "gpus": "software"}
    exported = vkq.export_pretrained(tmp_path / "model", context=24, max_tokens=4, **exact)
    runner = TextLLMRunner(
        str(exported.save(tmp_path / "m.pte")), exported.report["runner_tokenizer"]
    )
    config = GenerationConfig(echo=False, max_new_tokens=6, temperature=0.0, num_bos=1)

    def answer():
        pieces = []
        runner.generate("to tea", config, token_callback=pieces.append)
        return "".join(pieces)

    tokens = model.generate(**tokenizer("to tea", return_tensors="pt"), max_new_tokens=6)
    assert answer() == tokenizer.decode(tokens[0, -6:])
    answer()
    with pytest.raises(RuntimeError):
        answer()
    assert "outside the context of 24 tokens" in vkq.last_error()
    runner.reset()
    assert answer() == tokenizer.decode(tokens[0, -6:])


def test_transformers_still_gets_the_exact_tokens(tmp_path):
    tokenizer = transformers.TokenizersBackend(tokenizer_object=llama_tokenizer().backend_tokenizer)
    tokenizer.save_pretrained(tmp_path)
    assert prepare_for_runners(tmp_path, tokenizer, SideFiles(tmp_path)) == "tokenizer.json"
    text = " two</s>teas"
    assert transformers.AutoTokenizer.from_pretrained(tmp_path)(text) == tokenizer(text)


def test_a_unigram_tokenizer_is_replaced_by_its_sentencepiece_model(tmp_path):
    import sentencepiece

    source, saved = tmp_path / "source", tmp_path / "saved"
    source.mkdir()
    lines = iter([string.printable[:94], "The ships didn't sail; they waited until 1906."] * 9)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=lines,
        model_prefix=source / "spiece",
        vocab_size=100,
        minloglevel=2,
        pad_id=0,
        eos_id=1,
        unk_id=2,
        bos_id=-1,
        hard_vocab_limit=False,
    )
    tokenizer = transformers.T5Tokenizer.from_pretrained(source)
    tokenizer.save_pretrained(saved)
    assert prepare_for_runners(saved, tokenizer, SideFiles(saved)) is None
    assert prepare_for_runners(saved, tokenizer, SideFiles(source)) == "spiece.model"
    assert (saved / "spiece.model").read_bytes() == (source / "spiece.model").read_bytes()
