"""Starting from other weights, freezing, stages, and scores during validation."""

import json
import shutil

import pytest
import torch
from foreign_models import (
    QUICK_REBUILD,
    small_piper,
    write_original,
    write_piper_config,
    write_piper_onnx,
    write_transformers,
)
from forks import run_on_two_forks
from run_folders import metrics, same_at_step
from support import (
    call,
    fails,
    recipe_arguments,
    run_forked,
    succeeds,
    train,
    training_arguments,
    write_corpus,
)

import export
import train_vits
from inference.formats.sources import read_model
from inference.voice import Voice
from training.validation import ValidationScores
from utils.model_folder import read_card, read_notes, read_tensors

QUIET = {"noise": 0, "duration_noise": 0}
STILL = "optimizer_params.lr=1e-12"
STAGES = [
    "optimizer_params={freeze: [flow], parts: {text_encoder: {start_step: 2, lr_scale: 0.1}}}",
    "discriminator_optimizer_params.start_step=1",
    "adversarial_start=3",
    "loss_weights.stft=10",
    "save_every=1",
    "keep_checkpoints=9",
]


def changed(before, after):
    return {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])}


def weights_at(folder, step):
    return read_tensors(folder / f"checkpoints/step_{step}/model.safetensors")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    file = tmp_path_factory.mktemp("exported") / "voice.onnx"
    write_piper_onnx(small_piper(), file)
    write_piper_config(file.with_name("voice.onnx.json"))
    return file


def test_the_shipped_recipe_trains_an_exported_voice_and_continues_without_it(
    exported, corpus, tmp_path
):
    source = shutil.copytree(exported.parent, tmp_path / "base") / "voice.onnx"
    settings = [f"pretrained_model={source}", f"dataset_params.cache_dir={tmp_path}/cache"]
    settings += [QUICK_REBUILD]
    arguments = recipe_arguments("vits_finetune", corpus, tmp_path / "run", *settings)
    output = succeeds(call(train_vits.main, *arguments, "--set=max_steps=2"))
    assert "Loaded decoder, durations, flow, text_encoder" in output
    assert "Rebuilt the training half of durations, posterior_encoder" in output
    assert "New speakers (ann, bob), who start out alike, discriminator" in output
    assert "Frozen in the generator: durations until step 350, text_encoder\n" in output
    card = read_card(tmp_path / "run/model")
    assert (card.text.language, card.model["hidden_channels"]) == ("en-gb", 16)

    shutil.rmtree(source.parent)
    shutil.rmtree(tmp_path / "cache")
    arguments += ["--set=max_steps=3", "--set=pretrained_model=null"]
    assert "Stopped at step 3" in run_forked("train_vits.py", *arguments)


def test_rebuilt_parts_are_cached_and_the_cache_changes_nothing(exported, corpus, tmp_path):
    start = [f"pretrained_model={exported}", f"dataset_params.cache_dir={tmp_path}", QUICK_REBUILD]
    assert "Rebuilding" in succeeds(train(corpus, tmp_path / "a", "max_steps=2", *start))
    assert "rebuilt before" in succeeds(train(corpus, tmp_path / "b", "max_steps=2", *start))
    assert same_at_step(2, tmp_path / "a", tmp_path / "b")
    (cached,) = tmp_path.glob("rebuilt/*.safetensors")
    cached.write_bytes(cached.read_bytes()[:100])
    assert "Rebuilding" in succeeds(train(corpus, tmp_path / "c", "max_steps=1", *start))


def test_one_speaker_becomes_many_who_all_start_as_that_one(exported, corpus, tmp_path):
    start = [f"pretrained_model={exported}", QUICK_REBUILD, "max_steps=1"]
    output = succeeds(train(corpus, tmp_path / "still", *start, STILL))
    assert "in place of the config's: model.speaker_channels 512" in output
    before = Voice.load(exported).speak("Good morning.", **QUIET)
    for speaker in ("ann", "bob"):
        after = Voice.load(tmp_path / "still").speak("Good morning.", speaker, **QUIET)
        torch.testing.assert_close(after, before, atol=1e-5, rtol=0)

    start += ["max_steps=3", "optimizer_params.freeze=flow"]
    succeeds(train(corpus, tmp_path / "moved", *start))
    # The frozen flow's speaker layers are all zero, which an export must carry too.
    succeeds(call(export.main, tmp_path / "moved", "--format=piper", "-o", tmp_path / "two.onnx"))
    voice = Voice.load(tmp_path / "two.onnx")
    ann, bob = (voice.speak("Good morning.", name, **QUIET) for name in ("ann", "bob"))
    assert ann.isfinite().all()
    assert not torch.equal(ann, bob)


def test_speakers_and_symbols_grow_by_name(trained, tmp_path):
    corpus = write_corpus(tmp_path / "corpus", clips=4, speakers=["abe", "bob"])
    marks = [f"s{number}" for number in range(120)]  # more than the table's spare rows
    speakers = enumerate(["abe", "bob", "abe", "bob"])
    lines = [f"clip{index}|{name}|{' '.join(marks[index::4])}\n" for index, name in speakers]
    (corpus / "metadata.csv").write_text("".join(lines))
    start = [f"pretrained_model={trained}", "load_only_params=false", "text.phonemizer=none"]
    output = succeeds(train(corpus, tmp_path / "run", "max_steps=1", STILL, *start))
    assert "Grown by 120 symbols" in output
    assert "1 speaker (abe)" in output
    assert "text.phonemizer (espeak, now none)" in output

    before, after = read_model(trained), read_model(tmp_path / "run")
    assert after.card.speakers == ["ann", "bob", "abe"]
    assert after.card.default_speaker_id == 1
    assert after.card.symbols == before.card.symbols + sorted(marks)
    known = len(before.card.symbols)
    table = after.weights["text_encoder.embedding.weight"]
    assert len(table) == len(after.card.symbols) > 256
    for name, old in before.weights.items():
        rows = known if "embedding" in name else len(old)
        torch.testing.assert_close(after.weights[name][:rows], old[:rows])
    torch.testing.assert_close(table[known:], table[:known].mean(0).expand(120, -1))


@pytest.mark.parametrize(
    ("change", "trains_table", "trains_layers"),
    [
        ("text.language=en-gb", False, False),
        ("text.dictionary={the: /ðəʬ/}", True, False),
        ("text.language=de", True, True),
    ],
)
def test_a_waiting_text_encoder_learns_new_text_at_once_and_after_a_resume(
    trained, corpus, tmp_path, change, trains_table, trains_layers
):
    waiting = "optimizer_params.parts.text_encoder={start_step: null, lr_scale: 0.1}"
    settings = f"pretrained_model={trained}", "validate_every=null", waiting, change
    before = read_model(trained).weights
    for steps in (1, 2):
        succeeds(train(corpus, tmp_path / "run", f"max_steps={steps}", *settings))
        after = read_model(tmp_path / "run").weights
        changed = {name for name in before if not torch.equal(before[name], after[name])}
        assert ("text_encoder.embedding.weight" in changed) == trains_table
        assert any(name.startswith("text_encoder.layers") for name in changed) == trains_layers
        before = after


def test_a_transformers_model_trains_with_its_own_front_end(corpus, tmp_path):
    write_transformers(tmp_path / "mms")
    settings = "max_steps=1", f"pretrained_model={tmp_path}/mms"
    error = fails(
        train(corpus, tmp_path / "run", *settings, "optimizer_params.freeze=text_encoder")
    )
    assert "lacks ('!', ',', '.', '?'), and they cannot be learnt while text_encoder.emb" in error
    output = succeeds(train(corpus, tmp_path / "run", *settings))
    assert "Rebuil" not in output
    card = read_card(tmp_path / "run/model")
    assert (card.audio.sample_rate, card.text.phonemizer) == (16000, "letters")
    assert (card.token_layout, card.synthesis.noise) == ("blanks", 0)
    assert card.symbols[-4:] == ["!", ",", ".", "?"]


def test_optimiser_state_that_is_not_there_is_an_error(corpus, tmp_path):
    file = write_original(small_piper(num_symbols=178), tmp_path)
    start = [f"pretrained_model={file}", "max_steps=1"]
    result = train(corpus, tmp_path / "run", *start, "load_only_params=false")
    assert "G_100.pth holds no optimiser state" in result.output
    output = succeeds(train(corpus, tmp_path / "run", *start))
    assert "flow, posterior_encoder, text_encoder" in output


def test_each_stage_begins_at_its_step_and_survives_a_resume(trained, corpus, tmp_path):
    start = [f"pretrained_model={trained / 'model'}", *STAGES]
    succeeds(train(corpus, tmp_path / "run", *start, "max_steps=4"))
    states = [read_model(trained).weights]
    states += [weights_at(tmp_path / "run", step) for step in (1, 2, 3)]
    early = {"speakers", "posterior_encoder", "decoder", "durations"}
    assert changed(states[0], states[2]) == early
    assert changed(states[2], states[3]) == early | {"text_encoder"}
    # Adam's first step is the rate itself.
    moved = states[3]["text_encoder.output.bias"] - states[2]["text_encoder.output.bias"]
    assert moved.abs().max() == pytest.approx(2e-5, rel=0.02)
    records = metrics(tmp_path / "run")
    assert ["train/discriminator" in record for record in records[1:]] == [False, True, True, True]

    for steps in (1, 4):
        succeeds(train(corpus, tmp_path / "broken", *start, f"max_steps={steps}"))
    assert same_at_step(4, tmp_path / "run", tmp_path / "broken")

    succeeds(train(corpus, tmp_path / "never", *start, "max_steps=4", "adversarial_start=99"))
    assert not changed(states[3], weights_at(tmp_path / "never", 3))
    assert "decoder" in changed(weights_at(tmp_path / "run", 4), weights_at(tmp_path / "never", 4))


def test_stages_run_on_two_processes(exported, corpus, tmp_path):
    settings = [f"pretrained_model={exported}", QUICK_REBUILD, "max_steps=4", *STAGES, "patience=9"]
    output = run_on_two_forks("train_vits.py", *training_arguments(corpus, tmp_path, *settings))
    assert "2 processes" in output
    assert "text_encoder" not in changed(weights_at(tmp_path, 1), weights_at(tmp_path, 2))
    late = changed(weights_at(tmp_path, 2), weights_at(tmp_path, 4))
    assert late == {"speakers", "posterior_encoder", "decoder", "durations", "text_encoder"}


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("freeze=[decodr]", "no part 'decodr'. Did you mean 'decoder'?"),
        ("parts.dec.start_step=3", "no part 'dec'"),
        ("freeze=[speakers, text_encoder, posterior_encoder, flow, decoder, durations]", "nothing"),
    ],
)
def test_a_part_that_cannot_be_frozen_is_named(corpus, tmp_path, setting, named):
    assert named in fails(train(corpus, tmp_path, f"optimizer_params.{setting}"))


@pytest.mark.parametrize(("score", "sign"), [("word_error", 1), ("similarity", -1)])
def test_a_score_chooses_the_best_and_stops_the_run(corpus, tmp_path, monkeypatch, score, sign):
    values = iter([0.0, 0.5, 0.6, 0.3, 0.4, 0.3, 0.2])
    monkeypatch.setattr(ValidationScores, "__init__", lambda *_: None)
    monkeypatch.setattr(ValidationScores, "of_voice", lambda *_: {score: sign * next(values)})
    settings = [f"best_by={score}", "patience=2", "validate_every=1", "save_every=50"]
    succeeds(train(corpus, tmp_path, *settings, "max_steps=4"))
    for _ in range(2):  # the count survives a resume, and a run that has stopped stays so
        assert "Stopped at step 5 by patience" in succeeds(train(corpus, tmp_path, *settings))
    notes = read_notes(tmp_path / "best/model.safetensors")
    assert (notes["step"], notes[score]) == (3, sign * 0.3)
    assert metrics(tmp_path)[-1][f"val/{score}"] == sign * 0.3
    state = json.loads((tmp_path / "checkpoints/step_5/training.json").read_text())
    assert state["position"]["step"] == 5


def test_scores_leave_training_as_it_was(corpus, trained, tmp_path):
    scoring = "scoring.scores=[similarity, mel_cepstral_distortion]"
    succeeds(train(corpus, tmp_path, "max_steps=2", "validate_every=1", scoring))
    assert same_at_step(2, tmp_path, trained)
    last = metrics(tmp_path)[-1]
    assert 0 < last["val/similarity"] < 0.9
    assert last["val/mel_cepstral_distortion"] > 5


def test_a_missing_scoring_model_is_reported_before_any_step(corpus, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    result = train(corpus, tmp_path, "best_by=word_error", f"scoring.recogniser={tmp_path}/empty")
    assert "scoring.recogniser in a recipe): cannot load" in result.output
    monkeypatch.setattr("importlib.util.find_spec", lambda name: name != "resemblyzer")
    assert "pip install resemblyzer" in train(corpus, tmp_path, "best_by=similarity").output
    assert not (tmp_path / "metrics.jsonl").exists()
