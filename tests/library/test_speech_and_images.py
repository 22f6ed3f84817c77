"""Models of several methods, through `vkq generate` and ExecuTorch's multimodal runner."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import transformers
from executorch.extension.llm import runner
from PIL import Image

import vkq
from support.transformers import byte_tokenizer, writing_letters
from tools.families import FAMILIES
from vkq._inference.program import LoadedProgram
from vkq._models.data.audio import clips_of, features_of, synthetic_speech
from vkq._models.data.samples import PHOTOS

EXACT = "--scheme float --gpus software --kv-cache fp32 --context 32"

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


def saved(family, **changes):
    model = FAMILIES[family].tiny(**changes)
    model.save_pretrained("model")
    byte_tokenizer().save_pretrained("model")
    return model


def own_tokens(model, count, **source):
    """Returns what transformers itself generates, after the start token."""
    settings = {"force_unique_generate_call": True} if "input_features" in source else {}
    return model.generate(**source, max_new_tokens=count, **settings)[0, 1:].tolist()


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
        assert written["tokens"] == own_tokens(
            model, 4, input_features=features_of(extractor, clip)
        )
    loaded = vkq.load("m.pte")
    assert loaded.generate(samples, max_new_tokens=4) == found["text"]
    assert "".join(loaded.stream("a.wav", max_new_tokens=4)) == found["text"]
    soundfile.write("b.wav", samples[:9000], 16000, "FLOAT")
    own = {"tokenizer": byte_tokenizer(), "feature_extractor": extractor}
    ours = vkq.pipeline("m.pte", max_new_tokens=4)
    theirs = transformers.pipeline(ours.task, model, num_beams=1, max_new_tokens=4, **own)
    for each in (ours, theirs):  # that is a method of Whisper's own tokenizer
        each.tokenizer._decode_asr = lambda outputs, **_: (str(outputs[0]["tokens"]), {})
    assert ours("b.wav") == theirs(samples[:9000])
    spectrogram = vkq.load("m.tokenizer/spectrogram.pte")(torch.from_numpy(samples[:9000]))
    torch.testing.assert_close(
        spectrogram, features_of(extractor, samples[:9000]), atol=2e-3, rtol=0
    )
    assert "give it one audio file" in command("generate m.pte", status=2)
    assert "--language must be" in command("generate m.pte a.wav --language xx", status=2)

    # Here the token that it finds likeliest after its start is made the one for no speech.
    start = torch.zeros(1, 1, dtype=torch.long)
    first = model(features_of(extractor, samples[:9000]), decoder_input_ids=start).logits.softmax(
        -1
    )
    model.generation_config.no_timestamps_token_id = int(first.argmax()) + 1
    model.generation_config.update(_from_model_config=False, begin_suppress_tokens=[1])
    model.generation_config.save_pretrained("silent")
    for each in (extractor, byte_tokenizer(), model.config):
        each.save_pretrained("silent")
    loaded, likelihood = vkq.load("m.pte", tokenizer="silent"), float(first.max())
    assert loaded.generate("b.wav", max_new_tokens=4, no_speech_threshold=0.9 * likelihood) == ""
    assert loaded.generate("b.wav", max_new_tokens=4, no_speech_threshold=1.1 * likelihood) != ""


@torch.no_grad()
def test_wav2vec2_transcribes_frame_by_frame(command):
    model = saved("wav2vec2", vocab_size=259)
    command("export model -o m.pte --scheme float --gpus software --max-seconds 1")
    samples = synthetic_speech(9000, 16000)
    soundfile.write("a.wav", samples, 16000, "FLOAT")
    logits = model(features_of(transformers.Wav2Vec2FeatureExtractor(), samples)).logits
    expected = byte_tokenizer().decode(logits[0].argmax(-1))
    assert command("generate m.pte a.wav --json")["text"] == expected.strip()
    assert command("run m.pte a.wav") == expected.strip() + "\n"
    extractor = transformers.Wav2Vec2FeatureExtractor()
    own = {"tokenizer": byte_tokenizer(), "feature_extractor": extractor}
    theirs = transformers.pipeline("automatic-speech-recognition", model, **own)
    assert vkq.pipeline("m.pte")("a.wav") == theirs(samples)
    assert "--top-k does not apply" in command("generate m.pte a.wav --top-k 3", status=2)


def test_t5_answers_a_prompt(command):
    model = saved("T5", initializer_factor=3.0)
    command(f"export model -o m.pte {EXACT} --max-tokens 16")
    source = byte_tokenizer()("translate", return_tensors="pt").input_ids
    found = command("generate m.pte translate -n 5 --json")
    assert found["tokens"] == own_tokens(model, 5, input_ids=source)
    beams = model.generate(source, max_new_tokens=12, num_beams=3)[0]
    expected = byte_tokenizer().decode(beams, skip_special_tokens=True)
    assert vkq.load("m.pte").generate("translate", max_new_tokens=12, num_beams=3) == expected
    with pytest.raises(ValueError, match="no pipeline for its task"):
        vkq.pipeline("m.pte")
    assert "16" in command(f"generate m.pte {'x' * 40}", status=2)


@torch.no_grad()
def test_trocr_reads_an_image(command):
    model, images = saved("TrOCR"), transformers.ViTImageProcessor(size=32)
    images.save_pretrained("model")
    command(f"export model -o m.pte {EXACT}")
    Image.effect_noise((50, 20), 99).convert("RGB").save("line.png")
    pixels = images(Image.open("line.png"), return_tensors="pt")
    assert command("generate m.pte line.png -n 5 --json")["tokens"] == own_tokens(
        model, 5, **pixels
    )


@torch.no_grad()
def test_executorchs_multimodal_runner_reads_an_image(command):
    # The runner hands Python each token as text, so the model must write whole characters.
    model, tokenizer = writing_letters(saved("SmolVLM")), byte_tokenizer()
    model.save_pretrained("model")
    command(f"export model -o m.pte {EXACT} --max-tokens 4")  # the text is longer
    multimodal = runner.MultimodalRunner("m.pte", "m.tokenizer/tokenizer.json")
    config = runner.GenerationConfig(echo=False, max_new_tokens=3, temperature=0.0)
    pixels = torch.randn(1, 3, 32, 32)
    inputs = [runner.make_image_input(pixels), runner.make_text_input("what is it")]
    image = [model.config.image_token_id] * len(model.get_image_features(pixels[None])[1][0])
    prompt = torch.tensor([image + tokenizer("what is it").input_ids])
    tokens = model.generate(prompt, pixel_values=pixels[None], max_new_tokens=3, do_sample=False)
    assert multimodal.generate_text(inputs, config) == tokenizer.decode(tokens[0, -3:])

    # A chat template that writes the first token does not get a second one from the tokenizer.
    tokenizer.add_bos_token = True
    images = transformers.CLIPImageProcessor()
    template = "<s>{{ messages[0].content[0].text }}"
    processor = transformers.LlavaProcessor(images, tokenizer, chat_template=template)
    processor.save_pretrained("llava")
    assert command("generate m.pte hi -n 1 --tokenizer llava --json")["prompt_tokens"] == 3


@torch.no_grad()
def test_the_default_scheme_takes_a_text_that_is_longer_than_its_logits():
    model = saved("SmolVLM")
    sizes = {"context": 32, "max_tokens": 4, "gpus": "software", "no_calibration": True}
    exported = vkq.export_pretrained("model", scheme="8da4w", output="m.pte", **sizes)
    assert not exported.report["on_cpu"]
    program, tokens = LoadedProgram(Path("m.pte")), torch.arange(3, 12)[None]
    (logits,) = program.call(
        "text_decoder", *program.call("token_embedding", tokens), torch.arange(9)
    )
    expected = model(tokens).logits[:, -4:]
    assert logits.shape == expected.shape
    assert torch.cosine_similarity(logits, expected, dim=-1).min() > 0.9


@torch.no_grad()
def test_a_vision_language_model_answers_for_each_image():
    text = FAMILIES["Llama"].settings | {"model_type": "llama"}
    vision = FAMILIES["ViT"].settings | {"model_type": "clip_vision_model"}
    config = transformers.LlavaConfig(text_config=text, vision_config=vision, image_token_id=259)
    model = writing_letters(transformers.LlavaForConditionalGeneration(config).eval())
    model.model.multi_modal_projector.linear_2.weight.mul_(30)  # so that the image matters
    tokenizer = byte_tokenizer()
    tokenizer.add_tokens("<image>", special_tokens=True)
    images = transformers.CLIPImageProcessor(size=32, crop_size=32)
    template = "{% for c in messages[0].content %}{{ c.text or '<image>' }}{% endfor %}"
    processor = transformers.LlavaProcessor(
        images, tokenizer, 8, "default", template, num_additional_image_tokens=1
    )
    for each in (model, processor):
        each.save_pretrained("model")
    vkq.export_pretrained(
        "model", scheme="float", gpus="software", kv_cache="fp32", context=32
    ).save()

    def own_text(prompt, image):
        inputs = processor(image, prompt, return_tensors="pt")
        return tokenizer.decode(model.generate(**inputs, max_new_tokens=5)[0, -5:])

    loaded, photos = vkq.load("model.pte"), [Image.new("RGB", (40, 32), c) for c in ("red", "blue")]
    expected = [own_text("<image>what", each) for each in photos]
    assert expected[0] != expected[1]
    assert [loaded.generate("what", image=each, max_new_tokens=5) for each in photos] == expected
    assert loaded.generate("what", max_new_tokens=5) == own_text("what", None)
    (found,) = vkq.pipeline("model.pte")(photos[0], text="<image>what", max_new_tokens=5)
    assert found["generated_text"].endswith(expected[0])


@torch.no_grad()
def test_qwens_tower_answers_as_transformers_does():
    model, tokenizer = writing_letters(FAMILIES["Qwen2.5-VL"].tiny()), byte_tokenizer()
    tokenizer.add_tokens("<|image_pad|>", special_tokens=True)
    images = transformers.Qwen2VLImageProcessorPil(patch_size=8, min_pixels=256)
    template = "{% for c in messages[0].content %}{{ c.text or 'see <|image_pad|>' }}{% endfor %}"
    tokenizer.chat_template = template
    for each in (model, tokenizer, images):
        each.save_pretrained("model")
    exact = {"scheme": "float", "gpus": "software", "kv_cache": "fp32"}
    vkq.export_pretrained("model", context=32, image_size=(32, 48), **exact).save()

    photo = Image.open(PHOTOS[0])
    prompt = tokenizer(f"see {'<|image_pad|>' * 6}what", return_tensors="pt").input_ids
    pixels = images(photo.resize((48, 32)), return_tensors="pt")
    for beams in (1, 2):
        settings = {"max_new_tokens": 8, "num_beams": beams}
        own = model.generate(prompt, **pixels, mm_token_type_ids=(prompt == 259).long(), **settings)
        answer = vkq.load("model.pte").generate("what", image=photo, **settings)
        assert answer == tokenizer.decode(own[0, -8:])
