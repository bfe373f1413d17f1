"""Configs/vits_quick.yml: its base voice, its checkpoints and its export."""

import json
import shutil

import numpy as np
import pytest
import soundfile
import torch
from every_script import job_with_arguments, notes_of, program
from foreign_models import assert_same_audio
from forks import run_on_two_forks
from quick_voices import arguments, train
from run_folders import metrics, model_weights, same_at_step
from support import RATE, ROOT, call, fails, run, succeeds, write_corpus
from support import train as train_vits

import export
from data.demo import SENTENCES, english_sentences
from data.text import espeak
from inference.voice import Voice
from training.vits import pretrained
from training.vits.lesson import lesson_texts
from utils.checkpoint_format import section
from utils.model_folder import read_card, read_tensors

TEXT = "Would you choose the red, or the green?"


@pytest.fixture(scope="module")
def quick(corpus, trained, tmp_path_factory):
    """Four steps from a base voice, with checkpoints at 2 and 4. Tests must not change it."""
    folder = tmp_path_factory.mktemp("quick") / "run"
    settings = f"pretrained_model={trained}", "max_steps=4", "validation_samples=1"
    succeeds(train(corpus, folder, *settings))
    return folder


def test_the_base_lends_a_frozen_text_encoder_and_a_lesson(quick, trained):
    lent = section("base_encoder.layers.", model_weights(quick))
    torch.testing.assert_close(lent, section("text_encoder.layers.", model_weights(trained)))
    assert metrics(quick)[-1]["train/lesson_flow"] > 0
    assert len(list((quick / "samples/step_4").iterdir())) == 4
    assert str(trained) not in (quick / "model/config.json").read_text(encoding="utf-8")


def test_a_run_resumes_exactly_without_its_base_and_its_cache(quick, corpus, trained, tmp_path):
    base = shutil.copytree(trained / "model", tmp_path / "base")
    settings = f"pretrained_model={base}", f"dataset_params.cache_dir={tmp_path / 'cache'}"
    succeeds(train(corpus, tmp_path / "run", *settings, "max_steps=1"))
    shutil.rmtree(base)
    shutil.rmtree(tmp_path / "cache")
    succeeds(train(corpus, tmp_path / "run", *settings, "max_steps=4"))
    assert same_at_step(4, quick, tmp_path / "run")


def test_the_model_is_the_moving_average_of_the_trained_weights(corpus, tmp_path):
    succeeds(train(corpus, tmp_path, "max_steps=13", "save_every=1", "average_steps=2"))
    folders = [tmp_path / f"checkpoints/step_{step}" for step in (12, 13)]
    name = "flow.output.weight"
    before, after = (read_tensors(folder / "model.safetensors")[name] for folder in folders)
    trained = read_tensors(folders[1] / "training.safetensors")[f"unpackaged/trained/{name}"]
    assert not torch.allclose(before, trained)
    torch.testing.assert_close(after, (before + trained) / 2)


def test_piper_speaks_each_speaker_as_we_do_and_the_export_is_a_model(quick, tmp_path):
    pytest.importorskip("piper", reason="needs requirements-dev.txt")
    file, wave = tmp_path / "voice.onnx", tmp_path / "spoken.wav"
    succeeds(call(export.main, quick, "--format=piper", "-o", file))
    bob = Voice.load(file).speaker_id("bob")
    options = "--noise-scale=0", "--no-normalize", f"--speaker={bob}"
    run("-m", "piper", "-m", file, "-f", wave, *options, TEXT)
    expected = Voice.load(quick).speak(TEXT, "bob", noise=0)
    assert_same_audio(expected.clamp(-1, 1), soundfile.read(wave)[0], within=2e-3)
    assert torch.equal(Voice.load(file).speak(TEXT, "bob", noise=0), expected)
    assert not torch.equal(Voice.load(file).speak(TEXT, "ann", noise=0), expected)

    corpus = write_corpus(tmp_path / "corpus")
    output = succeeds(train(corpus, tmp_path / "run", f"pretrained_model={file}", "max_steps=1"))
    assert "New aligner" in output


def test_a_quick_voice_gains_a_speaker_and_keeps_the_others(quick, tmp_path):
    corpus = write_corpus(tmp_path / "corpus", clips=4, speakers=["cy", "bob"])
    succeeds(train(corpus, tmp_path / "run", f"pretrained_model={quick}", "max_steps=1"))
    before, after = read_card(quick / "model"), read_card(tmp_path / "run/model")
    assert after.speakers == ["ann", "bob", "cy"]
    assert after.frame_statistics[0] == before.frame_statistics[0]
    assert after.frame_statistics[1] != before.frame_statistics[1]
    assert "train/lesson_flow" in metrics(tmp_path / "run")[-1]


@pytest.mark.parametrize(("speaker", "base"), [("en-us", "LOW"), ("en-us+f3", "HIGH")])
def test_auto_chooses_by_pitch_and_says_so(speaker, base, trained, tmp_path, monkeypatch):
    for number, text in enumerate(SENTENCES[:3]):
        soundfile.write(tmp_path / f"{number}.wav", espeak.speak(text, speaker), RATE)
        (tmp_path / f"{number}.txt").write_text(text)
    for name in ("LOW", "HIGH"):
        source = trained if name == base else tmp_path / "absent"
        monkeypatch.setattr(pretrained, f"{name}_VOICE", str(source))
    output = succeeds(train(tmp_path, tmp_path / "run", "pretrained_model=auto", "max_steps=1"))
    assert f"Base voice: {trained.name}, for a median pitch of" in output


def test_auto_continues_a_run_that_began_from_a_named_voice(quick, corpus, tmp_path):
    folder = shutil.copytree(quick, tmp_path / "run")
    assert "Resuming" in succeeds(train(corpus, folder, "pretrained_model=auto", "max_steps=5"))


def test_a_base_that_cannot_be_fetched_is_an_error_with_a_remedy(corpus, tmp_path, monkeypatch):
    for name in ("LOW_VOICE", "HIGH_VOICE"):
        monkeypatch.setattr(pretrained, name, str(tmp_path / "absent.onnx"))
    error = fails(train(corpus, tmp_path / "run", "pretrained_model=auto"))
    assert "pretrained_model=null" in error


@pytest.mark.parametrize(
    ("text", "message", "piper_reads", "has_lesson"),
    [
        ("language=de", "teaches the sounds that 'de' shares", ("espeak", "de"), True),
        ("phonemizer=characters", "Base voice: none", ("text", "en-us"), False),
    ],
)
def test_other_languages_start_from_a_base_and_letters_from_nothing(
    text, message, piper_reads, has_lesson, corpus, trained, tmp_path, monkeypatch
):
    for name in ("LOW_VOICE", "HIGH_VOICE"):
        monkeypatch.setattr(pretrained, name, str(trained))
    settings = "pretrained_model=auto", f"text.{text}"
    assert message in succeeds(train(corpus, tmp_path, *settings, "max_steps=1"))
    assert ("train/lesson_flow" in metrics(tmp_path)[-1]) == has_lesson
    assert "Resuming" in succeeds(train(corpus, tmp_path, *settings, "max_steps=2"))
    succeeds(call(export.main, tmp_path, "--format=piper", "-o", tmp_path / "voice.onnx"))
    config = json.loads((tmp_path / "voice.onnx.json").read_text(encoding="utf-8"))
    assert (config["phoneme_type"], config["espeak"]["voice"]) == piper_reads


def test_a_clip_shorter_than_a_segment_and_a_44_khz_voice_train(tmp_path):
    corpus = write_corpus(tmp_path / "corpus")
    audio = "audio={sample_rate: 44100, n_fft: 2048, win_length: 2048, hop_length: 512}"
    output = succeeds(train(corpus, tmp_path / "run", audio, "segment_frames=250", "max_steps=1"))
    assert "Padded with silence" in output
    voice = Voice.load(tmp_path / "run")
    assert voice.sample_rate == 44100
    assert np.isfinite(voice.speak("I.").numpy()).all()


def test_bf16_gives_nearly_the_same_losses(quick, corpus, trained, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "bf16")
    output = succeeds(train(corpus, tmp_path, f"pretrained_model={trained}", "max_steps=4"))
    assert "precision bf16" in output
    bf16, plain = (metrics(folder)[-1] for folder in (tmp_path, quick))
    for name in ("val/mel", "val/stft", "val/flow"):
        assert bf16[name] == pytest.approx(plain[name], rel=0.1)


def test_the_step_compiles_to_whole_graphs(corpus, trained, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELERATE_DYNAMO_BACKEND", "eager")
    monkeypatch.setenv("ACCELERATE_DYNAMO_USE_FULLGRAPH", "true")  # a graph break is an error
    settings = f"pretrained_model={trained}", "max_steps=3"
    try:
        assert "compiled" in succeeds(train(corpus, tmp_path, *settings))
    finally:
        torch.compiler.reset()


def test_two_processes_agree_with_and_without_a_base(corpus, trained, tmp_path):
    jobs = []
    for name, base in {"based": trained, "new": "null"}.items():
        options = arguments(corpus, tmp_path / name, f"pretrained_model={base}", "max_steps=3")
        jobs.append(job_with_arguments("train_vits", tmp_path / name, options))
    run_on_two_forks(*program(jobs))
    for name in ("based", "new"):
        first, second = notes_of(tmp_path / name)
        assert first["weights"] == second["weights"]
        assert first["train"] != second["train"]


def test_what_does_not_suit_a_quick_voice_is_refused(quick, corpus, tmp_path):
    assert "vits_quick.yml" in fails(train_vits(corpus, tmp_path, f"pretrained_model={quick}"))
    assert "multiple of 8" in fails(train(corpus, tmp_path, "audio.hop_length=300"))
    assert "only symbols" in fails(train(corpus, tmp_path, "model.inputs.tones=true"))
    exporting = call(export.main, quick, "--format=style-bert-vits2", "-o", tmp_path / "out")
    assert "--format piper" in fails(exporting)


def test_no_lesson_holds_a_sentence_that_voices_are_scored_on():
    scored = {*SENTENCES, *(ROOT / "benchmarks/everyday.txt").read_text().splitlines()}
    assert not scored & set(english_sentences())


def test_a_lesson_in_another_language_is_made_of_the_corpus_words():
    texts = lesson_texts("de", ["Das will sie, am Mittwoch!", '"Sie will."'], 20)
    assert len(set(texts)) == 20
    words = {word for text in texts for word in text.rstrip(".").split()}
    assert words == {"Das", "will", "sie", "Sie", "am", "Mittwoch"}
