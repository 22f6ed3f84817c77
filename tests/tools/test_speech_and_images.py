"""Models of several methods, through `vkq generate` and ExecuTorch's multimodal runner."""

import numpy as np
import pytest
import soundfile
import torch
import transformers
from executorch.extension.llm import runner

from support.transformers import byte_tokenizer
from tools.families import FAMILIES
from vkq._models.data.audio import clips_of, features_of, synthetic_speech

EXACT = "--scheme float --gpus software --kv-cache fp32 --context 32"


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(family, **changes):
    model = FAMILIES[family].tiny(**changes)
    model.save_pretrained("model")
    byte_tokenizer().save_pretrained("model")
    return model


@torch.no_grad()
def greedy(model, count, **source):
    tokens = [0]
    for _ in range(count):
        logits = model(**source, decoder_input_ids=torch.tensor([tokens])).logits[0, -1]
        logits[model.generation_config.suppress_tokens or []] = -torch.inf
        tokens.append(int(logits.argmax()))
    return tokens[1:]


def test_a_long_recording_is_cut_at_its_pauses_and_loses_nothing():
    samples = np.ones(2500, np.float32)
    samples[850:880] = 0
    clips = list(clips_of(samples, 1000, 100))
    assert 850 < len(clips[0]) < 880
    assert max(map(len, clips)) <= 1000
    assert np.array_equal(np.concatenate(clips), samples)


def test_whisper_transcribes_each_clip(command):
    model = saved("Whisper")
    command(f"export model -o m.pte {EXACT}")
    samples = synthetic_speech(24000, 16000)
    soundfile.write("a.wav", samples, 16000, "FLOAT")
    found = command("generate m.pte a.wav -n 4 --json")
    extractor = transformers.WhisperFeatureExtractor(chunk_length=1)
    for clip, written in zip(clips_of(samples, 16000, 16000), found["clips"], strict=True):
        assert written["tokens"] == greedy(model, 4, input_features=features_of(extractor, clip))
    assert "give it one sound file" in command("generate m.pte", status=2)
    assert "--language must be" in command("generate m.pte a.wav --language xx", status=2)


@torch.no_grad()
def test_wav2vec2_transcribes_frame_by_frame(command):
    model = saved("wav2vec2", vocab_size=259)
    command("export model -o m.pte --scheme float --gpus software --max-seconds 1")
    samples = synthetic_speech(9000, 16000)
    soundfile.write("a.wav", samples, 16000, "FLOAT")
    logits = model(features_of(transformers.Wav2Vec2FeatureExtractor(), samples)).logits
    expected = byte_tokenizer().decode(logits[0].argmax(-1))
    assert command("generate m.pte a.wav --json")["text"] == expected.strip()
    assert "--top-k does not apply" in command("generate m.pte a.wav --top-k 3", status=2)


def test_t5_answers_a_prompt(command):
    model = saved("T5", initializer_factor=3.0)
    command(f"export model -o m.pte {EXACT} --max-tokens 16")
    source = byte_tokenizer()("translate", return_tensors="pt").input_ids
    found = command("generate m.pte translate -n 5 --json")
    assert found["tokens"] == greedy(model, 5, input_ids=source)
    assert "16" in command(f"generate m.pte {'x' * 40}", status=2)


def test_a_part_that_no_method_uses_is_named(command):
    model = FAMILIES["Llama"].tiny()
    model.extra_head = torch.nn.Linear(4, 4)
    model.save_pretrained("model")
    warnings = command(f"export model -o m.pte {EXACT} --json")["warnings"]
    assert any("extra_head" in each for each in warnings)


@torch.no_grad()
def test_executorchs_multimodal_runner_reads_an_image(command):
    model, tokenizer = saved("SmolVLM"), byte_tokenizer()
    # The runner hands Python each token as text, so the model must write whole characters.
    letters = [i for token, i in tokenizer.vocab.items() if token.isascii() and token.isalpha()]
    model.lm_head.weight[letters] *= 10
    model.save_pretrained("model")
    command(f"export model -o m.pte {EXACT}")
    multimodal = runner.MultimodalRunner("m.pte", "m.tokenizer/tokenizer.json")
    config = runner.GenerationConfig(echo=False, max_new_tokens=3, temperature=0.0)
    pixels = torch.randn(1, 3, 32, 32)
    inputs = [runner.make_image_input(pixels), runner.make_text_input("what")]
    image = [model.config.image_token_id] * len(model.get_image_features(pixels[None])[1][0])
    prompt = torch.tensor([image + tokenizer("what").input_ids])
    tokens = model.generate(prompt, pixel_values=pixels[None], max_new_tokens=3, do_sample=False)
    assert multimodal.generate_text(inputs, config) == tokenizer.decode(tokens[0, -3:])

    # A chat template that writes the first token does not get a second one from the tokenizer.
    tokenizer.add_bos_token = True
    images = transformers.CLIPImageProcessor()
    template = "<s>{{ messages[0].content[0].text }}"
    processor = transformers.LlavaProcessor(images, tokenizer, chat_template=template)
    processor.save_pretrained("llava")
    assert command("generate m.pte hi -n 1 --tokenizer llava --json")["prompt_tokens"] == 3
