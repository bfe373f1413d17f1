"""The small recipe: a decoder that is told the pitch, and styles within each speaker."""

import numpy as np
import pytest
import soundfile
import torch
from run_folders import metrics, model_weights, same_at_step
from support import RATE, call, fails, spoken, succeeds, train

import export
from data.audio.conversion import resample
from data.demo import SENTENCES
from inference.conditioning.style_encoders import reference_embedding
from inference.voice import Voice

RECIPE = "style_bert_vits2_small"
QUIET = {"noise": 0.0, "duration_noise": 0.0, "loudness": None}
SIZES = [
    "model.text_encoder.speaker_layer=0",
    "model.source_filter={channels: 8, layers: 1, pitch_channels: 8, pitch_layers: 1}",
    "discriminator=null",
    "optimizer_params.parts={flow: {start_step: 1}, inputs.bert: {start_step: 1}}",
]


@pytest.fixture(scope="module")
def actors(tmp_path_factory):
    """Two speakers of another pitch. One has mostly glad clips, and one clip is very short."""
    folder = tmp_path_factory.mktemp("actors")
    lines = []
    for number, style in enumerate(["glad", "glad", "glad", "sad", "sad", "glad"]):
        speaker, rate = [("ann", 16000), ("bob", RATE)][number % 2]
        audio = resample(spoken(SENTENCES[number]).astype(np.float32), RATE, rate)
        soundfile.write(folder / f"{number}.wav", audio, RATE)
        lines.append(f"{number}.wav|{speaker}|{style}|{SENTENCES[number]}\n")
    (folder / "metadata.csv").write_text("".join(lines))
    return folder


@pytest.fixture(scope="module")
def settings(bert):
    berts = [f"model.inputs.bert.{language}={bert}" for language in ("zh", "ja", "en")]
    return [*SIZES, *berts, "segment_frames=200", "dataset_params.leave_out=[]"]


@pytest.fixture(scope="module")
def run(actors, settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("small") / "run"
    options = "max_steps=3", "validation_samples=1"
    succeeds(train(actors, folder, *settings, *options, recipe=RECIPE))
    return folder


def test_every_loss_counts_and_the_run_resumes_exactly(run, actors, settings, tmp_path):
    last = metrics(run)[-1]
    for name in ("mel", "pulse_shape", "pitch", "kl", "duration", "duration_adversarial"):
        assert last[f"train/{name}"] > 0 < last[f"val/{name}"]
    for steps in (1, 3):
        succeeds(train(actors, tmp_path, *settings, f"max_steps={steps}", recipe=RECIPE))
    assert same_at_step(3, tmp_path, run)


def test_a_style_does_not_tell_who_speaks(run, actors):
    voice = Voice.load(run)
    clips = sorted(actors.glob("*.wav"))
    raw = torch.stack([reference_embedding(clip, "resemblyzer") for clip in clips])
    within = torch.stack([voice.style_vector(clip) for clip in clips])

    def between_speakers(vectors):
        return (vectors[::2].mean(0) - vectors[1::2].mean(0)).norm()

    assert between_speakers(within) < 0.1 * between_speakers(raw)
    torch.testing.assert_close(voice.style_vector("sad"), within[3:5].mean(0), atol=0.02, rtol=0)


def test_style_bert_vits2s_format_is_refused_for_the_decoder(run, tmp_path):
    error = fails(call(export.main, run, "--format=style-bert-vits2", "-o", tmp_path / "out"))
    assert "HiFi-GAN as the decoder, in place of model.source_filter" in error
    assert not (tmp_path / "out").exists()


def test_a_voice_takes_the_decoder_in_place_of_its_own_and_then_speaks_as_a_piper_voice(
    trained, corpus, tmp_path
):
    run = tmp_path / "run"
    options = f"pretrained_model={trained}", "max_steps=1", SIZES[1], "discriminator=null"
    assert "decoder, pitch_predictor" in succeeds(train(corpus, run, *options))
    assert "decoder.input.weight" not in model_weights(run)
    succeeds(call(export.main, run, "--format=piper", "-o", tmp_path / "voice.onnx"))
    voices = Voice.load(run), Voice.load(tmp_path / "voice.onnx")
    torch.testing.assert_close(*(voice.speak("Hello.", "bob", **QUIET) for voice in voices))


def test_it_is_not_published_with_a_bert_that_others_do_not_have(run, bert, tmp_path):
    refusal = fails(call(export.main, run, "--format=hub", "-o", tmp_path / "voice"))
    assert f"is {bert}, which others do not have" in refusal
    assert not (tmp_path / "voice").exists()
