"""The training script, called in this process on a tiny model."""

import itertools
import shutil

import numpy as np
import pytest
import soundfile
import torch
from run_folders import metrics, model_weights, same_at_step, same_checkpoint, same_tensors
from support import RATE, fails, read_lines, spoken, succeeds, train, write_corpus
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import train_vits
from data.demo import SENTENCES
from utils import model_folder
from utils.checkpoint_format import read_checkpoint, step_of
from utils.config import load_config
from utils.errors import UserError
from utils.model_folder import read_card, read_notes, read_tensors

LOSSES = ["mel", "kl", "duration", "adversarial", "features", "discriminator"]
WARM_UP = "optimizer_params.warmup_steps=4"


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "copy")


def checkpoints(folder):
    return sorted(map(step_of, (folder / "checkpoints").iterdir()))


def test_the_demo_trains_and_reports_everything(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output = succeeds(train("demo", "null", "max_steps=2", "validation_samples=1"))
    for expected in ("synthetic", "Kept 224 clips", "hours", "2 speakers", "Parameters"):
        assert expected in output
    assert "Device: cpu" in output
    assert "precision float32" in output
    assert "audio s/s" in output
    assert "\r" not in output
    assert "python synthesize.py runs/vits-demo" in output

    folder = tmp_path / "runs" / "vits-demo"
    assert "torch " + torch.__version__.split("+")[0] in (folder / "train.log").read_text("utf-8")
    assert "Git commit" in (folder / "train.log").read_text("utf-8")
    for model in ("model", "best", "checkpoints/step_2"):
        assert read_card(folder / model).speakers == ["high", "low"]
    assert len(list(folder.glob("samples/step_2/*.wav"))) == 2

    scalars = {f"{split}/{loss}" for split in ("train", "val") for loss in LOSSES}
    for network in ("generator", "discriminator"):
        scalars |= {f"train/lr_{network}", f"train/grad_norm_{network}"}
    scalars |= {"perf/step_seconds", "perf/data_wait_seconds", "perf/padding_share"}
    scalars |= {"perf/memory_gigabytes"}
    records = metrics(folder)
    assert [record["step"] for record in records] == [0, 1, 2]
    assert all(np.isfinite(records[-1][name]) for name in [*scalars, "time"])
    tags = EventAccumulator(str(folder / "tensorboard")).Reload().Tags()
    assert scalars <= set(tags["scalars"])
    assert {tag.split("/")[1] for tag in tags["audio"]} == {"recording", "synthesised"}
    assert {tag.split("/")[1] for tag in tags["images"]} == {"mel", "alignment"}

    resolved = load_config(train_vits.Recipe, folder / "config.yml")
    assert (resolved.max_steps, resolved.model.hidden_channels) == (2, 16)


def test_a_tiny_model_learns_real_speech(speech, tmp_path):
    faster = ["optimizer_params.lr=5e-3", "segment_frames=16", "save_every=100", "seed=1"]
    succeeds(train(speech / "emodb", tmp_path, "text.language=de", "max_steps=60", *faster))
    first, *_, last = metrics(tmp_path)
    assert last["val/mel"] < 0.8 * first["val/mel"]
    assert last["val/kl"] < 0.5 * first["val/kl"]


@pytest.mark.parametrize(
    "options",
    [
        ["gradient_accumulation_steps=2", "discriminator.norm=spectral", WARM_UP],
        ["batch_size=null", "batch_seconds=6", "model.duration_predictor=deterministic"],
    ],
)
def test_stopping_and_continuing_changes_nothing(corpus, tmp_path, options):
    options = [*options, "optimizer_params={epoch_decay: 0.5, max_grad_norm: 5}"]
    succeeds(train(corpus, tmp_path / "whole", "max_steps=7", *options))
    succeeds(train(corpus, tmp_path / "parts", "max_steps=2", *options))
    # Neither validation nor loader workers may touch the weights' random stream.
    options += ["validate_every=3", "dataset_params.loader_workers=2"]
    assert "Resuming" in succeeds(train(corpus, tmp_path / "parts", "max_steps=7", *options))
    assert same_at_step(7, tmp_path / "whole", tmp_path / "parts")
    assert checkpoints(tmp_path / "parts") == [4, 6, 7]
    assert metrics(tmp_path / "parts")[-1]["train/lr_generator"] <= 1e-4


def test_an_epoch_is_every_training_clip_once(corpus, tmp_path, monkeypatch):
    backpropagate = train_vits.backpropagate
    seen = []

    def note_clips(optimizers, spectrograms, config, batch, stage):
        seen.extend(batch.ids)
        return backpropagate(optimizers, spectrograms, config, batch, stage)

    monkeypatch.setattr(train_vits, "backpropagate", note_clips)
    output = succeeds(train(corpus, tmp_path, "epochs=2", "gradient_accumulation_steps=2"))
    assert "by epochs" in output
    assert len(seen) == 18
    assert len(set(seen[:9])) == 9
    assert set(seen[:9]) == set(seen[9:])
    assert seen[:9] != seen[9:]


def test_accumulation_averages_the_batches_gradients(tmp_path, monkeypatch):
    """With one clip and the same noise, two batches must give the gradient of one."""
    compute_losses = train_vits.compute_losses
    corpus = write_corpus(tmp_path / "corpus", clips=1)

    def with_the_same_noise(*arguments):
        torch.manual_seed(0)
        return compute_losses(*arguments)

    def gradient_norms(batches):
        folder = tmp_path / str(batches)
        succeeds(train(corpus, folder, "max_steps=1", f"gradient_accumulation_steps={batches}"))
        record = metrics(folder)[-1]
        return record["train/grad_norm_generator"], record["train/grad_norm_discriminator"]

    monkeypatch.setattr(train_vits, "compute_losses", with_the_same_noise)
    assert gradient_norms(1) == pytest.approx(gradient_norms(2), rel=1e-5)


def test_a_finished_run_is_left_alone(corpus, copy, trained):
    assert "Stopped at step 6 by max_steps" in succeeds(train(corpus, copy, "max_steps=6"))
    assert same_tensors(copy / "model/model.safetensors", trained / "model/model.safetensors")
    assert metrics(copy) == metrics(trained)


@pytest.mark.parametrize(
    ("override", "named"),
    [
        ("model.flow_layers=2", "model.flow_layers (1, now 2)"),
        ("audio.sample_rate=16000", "audio.sample_rate (22050, now 16000)"),
        ("pretrained_model=elsewhere", "did not start from this pretrained_model"),
        ("text.language=en-gb", "text.language"),
        ("dataset_params.loudness=null", "dataset_params.loudness (-23.0, now null)"),
    ],
)
def test_a_changed_model_or_audio_setting_is_refused(corpus, copy, trained, override, named):
    assert named in fails(train(corpus, copy, "max_steps=7", override))
    assert (copy / "config.yml").read_bytes() == (trained / "config.yml").read_bytes()


def test_a_corpus_may_move_and_be_mended_but_not_be_swapped(corpus, copy, tmp_path):
    moved = shutil.copytree(corpus, tmp_path / "moved")
    (moved / "wavs" / "clip1.wav").unlink()
    output = succeeds(train(moved, copy, "max_steps=7"))
    assert f"Left out clip1 ({moved / 'metadata.csv'}, line 2): missing audio" in output

    other = write_corpus(tmp_path / "other", clips=10, speakers=["ann", "bob"])
    for number in range(10):  # the same names, texts and lengths
        audio = np.resize(spoken(SENTENCES[10 + number]), len(spoken(SENTENCES[number])))
        soundfile.write(other / f"wavs/clip{number}.wav", audio, RATE)
    assert "pretrained_model=" in fails(train(other, copy, "max_steps=8"))
    assert read_lines(copy / "train_data/manifest.jsonl")[0]["audio"].startswith(str(moved))
    renamed = write_corpus(tmp_path / "renamed", clips=10, speakers=["ann", "cy"])
    assert "speakers that the model lacks: cy" in fails(train(renamed, copy, "max_steps=8"))


def test_going_back_sets_later_work_aside(corpus, copy, trained):
    succeeds(train(corpus, copy, "max_steps=3", "resume_from=step_2"))
    assert checkpoints(copy) == [2, 3]
    (shelf,) = (copy / "set_aside").iterdir()
    assert same_checkpoint(shelf / "step_6", trained / "checkpoints/step_6")
    assert read_notes(shelf / "best/model.safetensors")["step"] == 6
    assert [record["step"] for record in metrics(copy)] == [0, 1, 2, 3]
    assert "step_2, step_3" in fails(train(corpus, copy, "resume_from=step_9"))
    assert load_config(train_vits.Recipe, copy / "config.yml").resume_from is None

    for steps in (4, 5):  # it goes back once, even when that checkpoint has been pruned
        options = f"max_steps={steps}", "resume_from=step_2", "keep_checkpoints=1"
        assert f"checkpoints/step_{steps - 1}" in succeeds(train(corpus, copy, *options))
    assert list((copy / "set_aside").iterdir()) == [shelf]


def cut_short(file):
    file.write_bytes(file.read_bytes()[:-100])


def zero_some(file):
    content = file.read_bytes()
    file.write_bytes(content[:-2000] + bytes(1000) + content[-1000:])


@pytest.mark.parametrize(("name", "damage"), [("training", cut_short), ("model", zero_some)])
def test_a_damaged_checkpoint_gives_way_loudly_to_the_one_before(
    corpus, copy, trained, name, damage
):
    damage(copy / f"checkpoints/step_6/{name}.safetensors")
    output = succeeds(train(corpus, copy, "max_steps=6"))
    assert "Warning: Cannot continue from" in output
    assert same_at_step(6, copy, trained)


def test_zeros_in_the_optimisers_state_are_noticed(copy):
    zero_some(copy / "checkpoints/step_6/training.safetensors")
    with pytest.raises(UserError, match=r"training\.safetensors is damaged"):
        read_checkpoint(copy / "checkpoints/step_6")


@pytest.mark.parametrize("damage", [cut_short, zero_some])
def test_a_damaged_model_is_restored_from_the_checkpoint(corpus, copy, trained, damage):
    damage(copy / "model/model.safetensors")
    damage(copy / "model/config.json")
    succeeds(train(corpus, copy, "max_steps=6"))
    assert same_tensors(copy / "model/model.safetensors", trained / "model/model.safetensors")
    assert read_card(copy / "model") == read_card(trained / "model")


def test_a_full_disk_leaves_the_last_checkpoint_whole(corpus, copy, trained, monkeypatch):
    save_file = model_folder.save_file

    def fill_up(tensors, path, **options):
        if path.name == "training.safetensors":
            path.write_bytes(b"half")
            raise OSError(28, "No space left on device")
        save_file(tensors, path, **options)

    monkeypatch.setattr(model_folder, "save_file", fill_up)
    error = fails(train(corpus, copy, "max_steps=7", "keep_checkpoints=1"))
    assert "step_7: No space left" in error
    assert checkpoints(copy) == [2, 4, 6]
    assert same_at_step(6, copy, trained)


def test_best_is_replaced_only_by_better_even_after_resuming(corpus, copy, trained, monkeypatch):
    compute_losses = train_vits.compute_losses

    def worse(*arguments):
        losses = compute_losses(*arguments)
        losses.generator["mel"] = losses.generator["mel"] + 9
        return losses

    monkeypatch.setattr(train_vits, "compute_losses", worse)
    succeeds(train(corpus, copy, "max_steps=7"))
    assert read_notes(copy / "model/model.safetensors")["step"] == 7
    assert same_tensors(copy / "best/model.safetensors", trained / "model/model.safetensors")


@pytest.mark.parametrize(
    ("source", "only_params", "adam_steps"), [("", False, 7), ("", True, 1), ("best", True, 1)]
)
def test_pretrained_weights_start_a_new_run(
    corpus, trained, tmp_path, source, only_params, adam_steps
):
    options = [f"pretrained_model={trained / source}", f"load_only_params={only_params}"]
    succeeds(train(corpus, tmp_path, "max_steps=1", "model.flow_layers=3", *options))
    first = metrics(tmp_path)[0]
    assert first["step"] == 0
    assert first["val/mel"] == metrics(trained)[-1]["val/mel"]
    state = read_tensors(tmp_path / "checkpoints/step_1/training.safetensors")
    assert state["optimizer/generator/speakers.weight/step"] == adam_steps


def test_pretrained_weights_that_do_not_fit_are_an_error(corpus, trained, tmp_path):
    model = shutil.copytree(trained / "model", tmp_path / "edited")
    card = (model / "config.json").read_text(encoding="utf-8")
    card = card.replace('"flow_layers": 1', '"flow_layers": 2')
    (model / "config.json").write_text(card, encoding="utf-8")
    assert "do not fit" in fails(train(corpus, tmp_path, f"pretrained_model={model}"))
    assert "does not exist" in fails(train(corpus, tmp_path, "pretrained_model=nowhere"))


def test_running_out_of_memory_gives_advice(corpus, copy, monkeypatch):
    def exhausted(*_):
        raise torch.OutOfMemoryError("Tried to allocate 2 GiB.")

    monkeypatch.setattr(train_vits, "backpropagate", exhausted)
    error = fails(train(corpus, copy, "max_steps=7"))
    assert all(part in error for part in ("after step 6", " clips, ", "2 GiB", "Lower batch_size"))


def poison(monkeypatch, calls):
    """Make the KL loss NaN on these calls in training. Returns a list that gets their clips."""
    compute_losses = train_vits.compute_losses
    call_numbers = itertools.count(1)
    clips = []

    def poisoned(networks, spectrograms, config, batch, *noise):
        losses = compute_losses(networks, spectrograms, config, batch, *noise)
        if torch.is_grad_enabled() and next(call_numbers) in calls:
            clips.extend(batch.ids)
            losses.generator["kl"] = losses.generator["kl"] * torch.nan
        return losses

    monkeypatch.setattr(train_vits, "compute_losses", poisoned)
    return clips


def test_bad_steps_are_skipped_and_counted(corpus, tmp_path, monkeypatch):
    poison(monkeypatch, {2, 4})
    succeeds(train(corpus, tmp_path, "max_steps=4", "max_bad_steps=2"))
    records = metrics(tmp_path)
    assert [record["step"] for record in records] == [0, 1, 2, 3, 4]
    assert [record["train/skipped_steps"] for record in records] == [0, 0, 1, 2, 2]
    assert all(np.isfinite(record["train/kl"]) for record in records[1:])
    weights = model_weights(tmp_path)
    assert all(weight.isfinite().all() for weight in weights.values())


def test_bad_steps_in_a_row_stop_the_run_and_name_the_clips(corpus, copy, trained, monkeypatch):
    clips = poison(monkeypatch, range(99))
    error = fails(train(corpus, copy, "max_steps=20", "max_bad_steps=3", "save_every=1"))
    assert "3 updates in a row" in error
    assert all(clip in error for clip in clips)
    assert checkpoints(copy) == [2, 4, 6]
    assert same_tensors(copy / "model/model.safetensors", trained / "model/model.safetensors")


def test_one_very_short_clip_and_one_of_thirty_seconds_each_train(tmp_path):
    def train_on(name, text, audio):
        corpus = tmp_path / name
        corpus.mkdir()
        soundfile.write(corpus / "a.flac", audio, RATE)
        (corpus / "metadata.csv").write_text(f"a|{text}")
        result = train(corpus, tmp_path / f"{name}-run", "max_steps=2", "segment_frames=32")
        assert sorted(path.name for path in corpus.iterdir()) == ["a.flac", "metadata.csv"]
        return succeeds(result)

    output = train_on("short", "Oh.", spoken("Oh.")[: RATE // 4])
    assert "Padded with silence" in output
    assert "This run does not validate" in output
    assert not [name for name in metrics(tmp_path / "short-run")[-1] if name.startswith("val/")]
    text = " ".join(SENTENCES[:13])
    assert "Padded with silence" not in train_on("long", text, np.resize(spoken(text), 30 * RATE))


def test_a_44_khz_recipe_keeps_its_rate(corpus, tmp_path):
    settings = [
        "audio={sample_rate: 44100, n_fft: 2048, win_length: 2048, hop_length: 512, n_mels: 128}",
        "model.decoder={upsample_rates: [8, 8, 8], upsample_kernels: [16, 16, 16]}",
        "text.phonemizer=characters",
    ]
    succeeds(train(corpus, tmp_path, *settings, "max_steps=1", "validation_samples=1"))
    assert {soundfile.info(path).samplerate for path in tmp_path.glob("samples/*/*.wav")} == {44100}


def test_fp16_on_a_cpu_is_said_to_be_float32(corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "fp16")
    output = succeeds(train(corpus, tmp_path, "max_steps=1"))
    assert "no fp16 on cpu, so this run is in float32" in output
    assert "cpu (1 thread)" in output  # as OMP_NUM_THREADS asks, since no launcher set it


@pytest.mark.parametrize(
    ("capabilities", "precision", "is_suggested"),
    [({"avx512_bf16": True}, "no", True), ({"amx_bf16": True}, "bf16", False), ({}, "no", False)],
)
def test_bf16_is_suggested_where_the_cpu_has_it_and_it_is_off(
    corpus, tmp_path, monkeypatch, capabilities, precision, is_suggested
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", precision)
    output = train(corpus, tmp_path, "max_steps=1").output
    assert ("--mixed_precision bf16" in output) == is_suggested
