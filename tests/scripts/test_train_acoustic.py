import json
import math
import shutil

import numpy as np
import pytest
import soundfile
import torch
import vocoders
from acoustic_models import PROSODY, arguments, train
from forks import LAUNCH, run_on_two_forks
from run_folders import metrics, model_weights, same_at_step
from support import (
    ROOT,
    call,
    read_lines,
    recipe_arguments,
    run_forked,
    succeeds,
    write_clip,
    write_corpus,
)

import align
import score
import synthesize
import train_acoustic
import train_aligner
from inference.acoustic.voice import MAX_SENTENCE_TOKENS, AcousticVoice
from utils.config import load_config
from utils.model_folder import read_card
from utils.run.schedules import learning_rate
from utils.run.settings import DroppingSettings

LOSSES = ["mel", "postnet", "pitch", "energy", "duration", "ctc", "binarisation", "prosody"]
STAGED = [
    f"model.prosody={PROSODY | {'method': 'reference', 'dropout': 0.1, 'blur': 0.5}}",
    "model.decoder.dropout=0.1",
    "alignment_steps=1",
    "hard_alignment_start=2",
    "loss_starts={binarisation: 2, prosody: 3}",
    "binarisation_ramp=2",
]
# The script, with each rank noting the speakers of its batches.
WATCHED = """
import os, sys
sys.path.insert(0, {root!r})
import train_acoustic

def watched(model, batch, *args, compute=train_acoustic.compute_losses, **kwargs):
    with open(os.path.dirname(__file__) + "/rank" + os.environ["RANK"], "a") as file:
        print(batch.text.speaker_ids.tolist(), file=file)
    return compute(model, batch, *args, **kwargs)
train_acoustic.compute_losses = watched
train_acoustic.main()
"""


def test_a_real_launch_logs_nine_losses_from_their_starts_and_resumes_exactly(corpus, tmp_path):
    settings = [*STAGED, "max_steps=4", "validation_samples=1", "dataset_params.loader_workers=1"]
    options = arguments(corpus, tmp_path / "whole", *settings, recipe="acoustic")
    assert "Durations: learnt with the model" in run_forked(*LAUNCH, "train_acoustic.py", *options)
    first, *records = metrics(tmp_path / "whole")
    assert all(first[f"val/{name}"] > 0 for name in ["total", *LOSSES])
    factors = dict.fromkeys(LOSSES, (1, 1, 1, 1))  # at each step
    factors |= dict.fromkeys(["pitch", "energy", "duration"], (0, 1, 1, 1))
    factors |= {"binarisation": (0, 0, 0.5, 1), "prosody": (0, 0, 0, 1)}
    for step, record in enumerate(records):
        parts = [record[f"train/{name}"] * factors[name][step] for name in LOSSES]
        assert record["train/total"] == pytest.approx(sum(parts), rel=1e-5)
    kinds = {path.name.partition("_")[2] for path in (tmp_path / "whole/samples/step_4").iterdir()}
    assert kinds == {
        *(f"{name}.png" for name in ("mel", "pitch", "energy", "alignment")),
        *(f"{name}.wav" for name in ("recording", "reconstructed", "synthesised")),
    }
    for steps in (1, 4):
        succeeds(train(corpus, tmp_path / "cut", *STAGED, f"max_steps={steps}", recipe="acoustic"))
    assert same_at_step(4, tmp_path / "whole", tmp_path / "cut")


def test_accumulation_and_two_processes_each_equal_one_large_batch(tmp_path):
    """Seven clips by two speakers make unequal batches. A high eps keeps Adam linear."""
    corpus = write_corpus(tmp_path / "corpus", clips=7, speakers=["ann", "bob"])
    same = ["max_steps=2", "validate_every=null", "model.block_type=reformer"]
    same += ["model.learn_alignment=true", "optimizer_params={eps: 1, lr: 0.1, max_grad_norm: 99}"]
    succeeds(train(corpus, tmp_path / "large", *same, "batch_size=7"))
    summed = "batch_size=3", "gradient_accumulation_steps=3"
    succeeds(train(corpus, tmp_path / "summed", *same, *summed))
    shared = arguments(corpus, tmp_path / "shared", *same, "batch_size=4", "batch_by_speaker=true")
    (tmp_path / "watched.py").write_text(WATCHED.format(root=str(ROOT)))
    run_on_two_forks(tmp_path / "watched.py", *shared)
    ranks = (read_lines(tmp_path / f"rank{rank}") for rank in (0, 1))
    for step in zip(*ranks, strict=True):
        assert sorted(step) == [[0, 0, 0, 0], [1, 1, 1]]
    for other in ("summed", "shared"):
        both = tmp_path / "large", tmp_path / other
        torch.testing.assert_close(*map(model_weights, both), atol=2e-5, rtol=1e-4)
        for large, record in zip(*map(metrics, both), strict=True):
            for name in ("total", "ctc", "grad_norm_acoustic"):
                assert record[f"train/{name}"] == pytest.approx(large[f"train/{name}"], rel=1e-3)


def test_the_rate_warms_up_falls_and_drops():
    peak = 256**-0.5 * 4000**-0.5
    settings = DroppingSettings(
        lr=peak, warmup_steps=4000, inverse_sqrt=True, drop_steps=[9000, 20_000], epoch_decay=1
    )
    for step, drops in ((1, 0), (4000, 0), (9000, 0), (9001, 1), (50_000, 2)):
        expected = 256**-0.5 * min(step**-0.5, step * 4000**-1.5) * 0.3**drops
        assert learning_rate(settings, step - 1, 0) == pytest.approx(expected)


def test_a_run_is_the_same_whether_or_not_its_features_were_cached(corpus, tmp_path):
    settings = "max_steps=2", f"dataset_params.cache_dir={tmp_path}/cache"
    assert "Fitting an aligner" in succeeds(train(corpus, tmp_path / "cold", *settings))
    assert "Fitting an aligner" not in succeeds(train(corpus, tmp_path / "warm", *settings))
    assert same_at_step(2, tmp_path / "cold", tmp_path / "warm")


def test_textgrids_of_align_py_supervise_and_teacher_mels_train_a_vocoder(corpus, tmp_path):
    aligner, grids, mels = tmp_path / "aligner", tmp_path / "grids", tmp_path / "mels"
    options = recipe_arguments("aligner", corpus, aligner, "max_steps=5", "validate_every=null")
    succeeds(call(train_aligner.main, *options))
    succeeds(call(align.main, aligner, corpus, "--out", grids))
    (grids / "clip3.TextGrid").unlink()
    settings = [f"textgrids={grids}", f"write_teacher_mels={mels}", "max_steps=60"]
    settings += ["optimizer_params.lr=0.02", "save_every=99"]
    output = succeeds(train(corpus, tmp_path / "run", *settings, "model.learn_alignment=true"))
    assert "bad TextGrid" in output
    assert "more or fewer phones" not in output
    (rejected,) = read_lines(tmp_path / "run/train_data/rejected.jsonl")
    assert rejected["id"] == "clip3"
    first, *_, last = metrics(tmp_path / "run")
    assert last["val/mel"] < 0.7 * first["val/mel"]
    assert last["val/ctc"] == 0
    frames = soundfile.info(corpus / "wavs/clip0.wav").frames // 256
    assert np.load(mels / "clip0.npy").shape == (80, frames)
    vocoder = tmp_path / "vocoder"
    taught = vocoders.train("vocoder", corpus, vocoder, f"teacher_mels={mels}", "max_steps=1")
    assert "Kept 9 clips" in succeeds(taught)

    spoken = [tmp_path / "run", "--text=Hello.", "--seed=1", "-o"]
    assert "Griffin-Lim" in succeeds(call(synthesize.main, *spoken, tmp_path / "a.wav"))
    succeeds(call(synthesize.main, *spoken, tmp_path / "b.wav", "--vocoder", vocoder))
    plain, vocoded = (soundfile.read(tmp_path / name)[0] for name in ("a.wav", "b.wav"))
    assert len(plain) == len(vocoded)
    assert not np.allclose(plain, vocoded, atol=1e-3)
    options = "--only=real_time_factor", "--clips=2", "--json", tmp_path / "scores.json"
    succeeds(call(score.main, tmp_path / "run", corpus, "--vocoder", vocoder, *options))
    assert "real_time_factor" in (tmp_path / "scores.json").read_text()


def test_validation_clips_may_have_the_ids_of_others_and_phones_of_their_own(tmp_path):
    corpus = write_corpus(tmp_path / "corpus")
    held = tmp_path / "held"
    write_clip(held / "clip0.wav", "The judge enjoyed a quiet lunch.")
    (held / "clip0.txt").write_text("The judge enjoyed a quiet lunch.")
    settings = f"val_data={held}", "max_steps=1"
    succeeds(train(corpus, tmp_path / "run", *settings))
    assert "dʒ" not in read_card(tmp_path / "run/model").symbols
    refused = train(corpus, tmp_path / "run", *settings, f"write_teacher_mels={tmp_path}/mels")
    assert "needs other ids in val_data than in train_data: clip0" in refused.output


@pytest.mark.parametrize(
    ("setting", "waits"),
    [("seed=1", True), ("textgrids=grids", False), ("pretrained_model=base", False)],
)
def test_the_predictors_wait_only_for_an_alignment_that_is_learnt_from_nothing(setting, waits):
    config = load_config(train_acoustic.Recipe, ROOT / "Configs/acoustic.yml", [setting])
    for name in ("pitch", "energy", "duration", "prosody"):
        assert config.factors_at(0)[name] == (0 if waits else 1)
        assert config.factors_at(6000)[name] == 1


def test_fine_tuning_keeps_speakers_and_symbols_and_adds_more(acoustic, tmp_path):
    corpus = write_corpus(tmp_path / "corpus", clips=16, speakers=["cy"])
    settings = f"pretrained_model={acoustic}", "max_steps=1", "optimizer_params.lr=1e-9"
    assert "Grown by" in succeeds(train(corpus, tmp_path / "run", *settings))
    voices = [AcousticVoice.load(folder) for folder in (acoustic, tmp_path / "run")]
    assert voices[1].card.speakers == ["ann", "bob", "cy"]
    before, after = (next(voice.predictions("The kettle.", "bob")).mel for voice in voices)
    torch.testing.assert_close(before, after, atol=2e-4, rtol=0)  # the step moves a last bit or two
    other = next(voices[1].predictions("The kettle.", "ann")).mel
    assert (other[..., :10] - before[..., :10]).abs().max() > 1e-2


def test_an_encoders_embeddings_are_stored_and_a_reference_replaces_them(corpus, tmp_path):
    succeeds(train(corpus, tmp_path / "run", "model.speaker_encoder=resemblyzer", "max_steps=1"))
    embeddings = np.array(read_card(tmp_path / "run/model").speaker_embeddings)
    np.testing.assert_allclose(np.linalg.norm(embeddings, axis=1), [1, 1])
    voice = AcousticVoice.load(tmp_path / "run")
    choices = {"speaker": "ann"}, {"speaker": "bob"}, {"reference": corpus / "wavs/clip4.wav"}
    mels = [next(voice.predictions("Hi.", **choice)).mel for choice in choices]
    assert len({float(mel.sum()) for mel in mels}) == 3


def test_the_controls_reach_the_audio(acoustic, tmp_path):
    def spoken(*options):
        out = tmp_path / "out.wav"
        options = "--text=A thin fog.", "--seed=1", *options
        succeeds(call(synthesize.main, acoustic, "-o", out, *options))
        return soundfile.read(out)[0]

    plain = spoken()
    assert np.array_equal(plain, spoken("--pitch=1", "--energy=1", "--speaker=bob"))
    assert len(spoken("--speed=2")) == pytest.approx(len(plain) / 2, rel=0.05)
    for option in ("--pitch=1.5", "--energy=2", "--speaker=ann"):
        assert not np.array_equal(plain, spoken(option))


def test_long_texts_are_divided_without_losing_a_phone(acoustic, messages):
    def count_phones(sentence):
        return sum(not token.symbol.startswith("<") for token in sentence)

    voice = AcousticVoice.load(acoustic)
    assert [sentence[-1].mark for sentence in voice.read("Go. Is it, then? Yes")] == [".", "?", ""]
    for piece, times in (("the kettle ", 150), ("a thin fog, ", 90)):
        sentences = voice.read(piece * times)
        assert sum(map(count_phones, sentences)) == times * count_phones(voice.read(piece)[0])
        assert max(map(len, sentences)) <= MAX_SENTENCE_TOKENS + 1
    voice.read("Bach's loch.")
    assert "reads 'x' as k" in messages[-1]


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("textgrids=nowhere", "textgrids: nowhere is no folder"),
        ("textgrids={corpus}", "holds none"),
        ("write_teacher_mels={corpus}/mels", "write_teacher_mels /"),
        ("write_teacher_mels={trained}/model", "edited since: config.json"),
        ("write_teacher_mels={trained}/config.yml", "is in use for something else"),
        ("write_teacher_mels={run}", "are one folder"),
        ("model.block_type=lstm", "model.block_type is 'lstm'"),
        ("model.channels=18", "multiple of twice attention.heads"),
        ("model.decoder.kernel=4", "must be odd"),
        ("model.speaker_encoder=dvector", "model.speaker_encoder is 'dvector'"),
        ("vocoder={trained}", "not a vocoder"),
        ("pretrained_model={trained}", "of kind 'vits'"),
        ("adapter.method=lora", "name the model to adapt"),
        ("best_by=stoi", "stoi is for vocoders"),
    ],
)
def test_mistakes_in_a_recipe_are_named(corpus, trained, tmp_path, setting, expected):
    setting = setting.format(corpus=corpus, trained=trained, run=tmp_path)
    result = train(corpus, tmp_path, setting, "max_steps=1")
    assert result.exit_code
    assert expected in result.output.partition("Error")[2]
    assert not (tmp_path / "model").exists()


def test_mistakes_in_speaking_are_named(acoustic, trained, corpus, tmp_path):
    damaged = shutil.copytree(acoustic / "model", tmp_path / "damaged")
    card = json.loads((damaged / "config.json").read_text())
    card["model"]["pitch"] = "high"
    (damaged / "config.json").write_text(json.dumps(card))
    for model, option, expected in (
        (acoustic, "--sdp-ratio=1", "--sdp-ratio is for VITS"),
        (acoustic, f"--pitch={math.nan}", "must be a number"),
        (acoustic, f"--reference={corpus}/wavs/clip0.wav", "needs a model with model.speaker_enc"),
        (acoustic, "--text=...", "nothing to pronounce"),
        (trained, "--pitch=2", "--pitch is for acoustic models"),
        (damaged, "--seed=1", "config.json: pitch"),
    ):
        result = call(synthesize.main, model, "--text=Hi.", "-o", tmp_path / "out.wav", option)
        assert result.exit_code
        assert expected in result.output
    assert not (tmp_path / "out.wav").exists()
