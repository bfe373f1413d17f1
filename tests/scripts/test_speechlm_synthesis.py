"""A model that knows three sentences by heart shows the whole chain from text to audio."""

import json

import numpy as np
import pytest
import soundfile
import torch
import vocoders
from run_folders import metrics
from speech_lms import train
from support import call, fails, run, succeeds, write_clip, write_corpus

import score
import synthesize
from data.audio.conversion import from_pcm16, to_pcm16
from data.demo import SENTENCES
from inference.speechlm import voice as voice_module
from inference.speechlm.voice import SpeechLmVoice, Utterance
from inference.vocoder import GRIFFIN_LIM
from utils.errors import UserError


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recited")
    corpus = write_corpus(folder / "corpus")
    schedule = "optimizer_params={lr: 1e-2, warmup_steps: 10, decay_start: 10, decay_steps: 190}"
    settings = ["model.sizes={hidden_size: 48, intermediate_size: 96}", "batch_size=3", schedule]
    settings += ["max_steps=200", "save_every=200", "validation_samples=1"]
    settings += ["validate_every=null", f"phrases=['{SENTENCES[0]}']"]
    succeeds(train(corpus, folder / "run", *settings, "dataset_params.loudness=null"))
    return folder


@pytest.fixture
def drawn(monkeypatch):
    """Each prompt, and the tokens that followed it."""
    calls = []
    sample = voice_module.sample_speech

    def sample_and_record(transformer, prompt, *arguments):
        result = sample(transformer, prompt, *arguments)
        calls.append((prompt, result[0]))
        return result

    monkeypatch.setattr(voice_module, "sample_speech", sample_and_record)
    return calls


def tokens_of(voice, path):
    audio = from_pcm16(to_pcm16(soundfile.read(path, dtype="float32")[0]))
    return voice.vocabulary.speech(voice.codec.encode(audio))


def test_it_says_each_recordings_tokens_and_stops(folder, drawn):
    voice = SpeechLmVoice.load(folder / "run", GRIFFIN_LIM)
    for number, text in enumerate(SENTENCES[:3]):
        ((audio, stopped),) = voice.utterances(text, temperature=0)
        assert stopped
        assert drawn[-1][1] == tokens_of(voice, folder / f"corpus/wavs/clip{number}.wav")
        assert len(audio) == len(drawn[-1][1]) // 2 * 8 * 256
    assert metrics(folder / "run")[-1]["val/stop_rate"] == 1


def test_cloning_goes_on_from_the_reference_and_leaves_it_out(folder, drawn, tmp_path):
    reference, out = folder / "corpus/wavs/clip1.wav", tmp_path / "out.wav"
    options = "--text=Yes.", f"--reference={reference}", "--reference-text", SENTENCES[1]
    succeeds(call(synthesize.main, folder / "run", *options, "--seed=1", "-o", out))
    prompt, tokens = drawn[-1]
    voice = SpeechLmVoice.load(folder / "run")
    joined_text = " ".join(voice.read(f"{SENTENCES[1]} Yes."))
    assert prompt == voice.vocabulary.prompt(joined_text) + tokens_of(voice, reference)
    assert soundfile.info(out).frames == len(tokens) // 2 * 8 * 256


def test_a_real_launch_speaks_and_a_seed_repeats(folder, tmp_path):
    options = ["--text", SENTENCES[0], "--seed=1", "--temperature=0.7"]
    options += ["--top-k=9", "--top-p=0.99", "--repetition-penalty=1.02"]
    run("synthesize.py", folder / "run", *options, "-o", tmp_path / "a.wav")
    succeeds(call(synthesize.main, folder / "run", *options, "-o", tmp_path / "b.wav"))
    assert (tmp_path / "a.wav").read_bytes() == (tmp_path / "b.wav").read_bytes()


def test_speech_that_hits_the_cap_is_tried_again_and_then_refused(folder, drawn, tmp_path):
    options = "--text", SENTENCES[0], "--max-seconds=0.5", "--temperature=0.5", "--seed=1"
    error = fails(call(synthesize.main, folder / "run", *options, "-o", tmp_path / "a.wav"))
    assert "its last attempt took 0.5 s" in error
    assert len(drawn) == 3
    assert not list(tmp_path.iterdir())


def test_a_second_attempt_that_ends_is_the_one_that_is_spoken(folder, monkeypatch):
    voice = SpeechLmVoice.load(folder / "run")
    attempts = iter([Utterance(torch.zeros(9), False), Utterance(torch.ones(4), True)])
    monkeypatch.setattr(voice, "continued", lambda *_, **__: next(attempts))
    assert voice.speak("Yes.", temperature=1, loudness=None).tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize("fault", ["loop", "rambling"])
def test_speech_that_goes_astray_within_the_cap_is_tried_again_and_then_refused(
    fault, folder, monkeypatch
):
    voice = SpeechLmVoice.load(folder / "run")
    random = np.random.default_rng(0)
    frames = int(voice.card.sampling.max_seconds * voice.codec.frame_rate) - 1
    codes = random.integers(16, size=(frames, 2))
    if fault == "loop":
        codes = np.resize(codes[:3], codes.shape)
    caps = []

    def sample(transformer, prompt, codebooks, end, max_frames, settings):
        caps.append(max_frames)
        return voice.vocabulary.speech(codes[:max_frames]), len(codes) <= max_frames

    monkeypatch.setattr(voice_module, "sample_speech", sample)
    with pytest.raises(UserError, match="looped in part 1"):
        voice.speak(SENTENCES[0] if fault == "loop" else "Yes.")
    assert len(caps) == 3
    (utterance,) = voice.utterances("Yes.", max_seconds=60)
    assert utterance.stopped == (fault == "rambling")


def test_long_texts_are_divided_and_nothing_is_lost(folder):
    voice = SpeechLmVoice.load(folder / "run")
    text = "Yes. No. " + ", ".join(sentence.rstrip(".?!") for sentence in SENTENCES[:5])
    pieces = voice.read(text, max_characters=40)
    assert " ".join(pieces) == " ".join(voice.read(text))
    assert max(map(len, pieces)) <= 40
    assert pieces[:2] == [*voice.read("Yes."), *voice.read("No.")]


def test_the_mels_can_go_through_a_trained_vocoder_and_be_scored(folder, tmp_path):
    succeeds(vocoders.train("vocoder", folder / "corpus", tmp_path / "vocoder", "max_steps=1"))
    sounds = []
    for vocoder in (GRIFFIN_LIM, tmp_path / "vocoder"):
        voice = SpeechLmVoice.load(folder / "run", vocoder)
        sounds.append(voice.speak(SENTENCES[0], temperature=0))
    assert sounds[0].shape == sounds[1].shape
    assert not torch.allclose(*sounds)
    options = "--only=real_time_factor", "--clips=1", f"--vocoder={tmp_path / 'vocoder'}"
    report = "--json", tmp_path / "s"
    write_clip(tmp_path / "unseen/a.wav", SENTENCES[-1]).with_suffix(".txt").write_text(
        SENTENCES[0]
    )
    succeeds(call(score.main, folder / "run", tmp_path / "unseen", *options, *report))
    assert "real_time_factor" in json.loads((tmp_path / "s").read_text())["models"][0]


def test_options_of_other_models_are_refused(folder, trained, tmp_path):
    for model, option, expected in (
        (folder / "run", "--speed=2", "--speed is for VITS and acoustic models"),
        (folder / "run", "--reference-text=Hi", "give both a reference clip and its transcript"),
        (folder / "run", "--speaker=eve", "no speaker 'eve'"),
        (trained, "--top-k=3", "--top-k is for speech language models"),
    ):
        result = call(synthesize.main, model, "--text=Hi", option, "-o", tmp_path / "out.wav")
        assert result.exit_code
        assert expected in result.output
