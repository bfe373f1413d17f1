import itertools
import json
import re
import shutil
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
import torch
from accelerate import Accelerator
from every_script import job_with_arguments, program
from forks import LAUNCH, run_on_two_forks
from run_folders import metrics, same_at_step, same_tensors
from support import fails, prepare, read_lines, run_forked, succeeds
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from vocoders import SMALL, TINY, arguments, config_of, sentence, train, untrained, write_audio

import train_vocoder
from data.batches.segments import SegmentBatch, Segments
from models.vocoders.losses import adversarial_loss, discriminator_loss, feature_loss
from train_vocoder import Stage
from training.vocoder import build_discriminators
from utils.checkpoint_format import section
from utils.model_folder import read_tensors
from utils.run.optimizers import Optimizers
from utils.settings import USUAL_MELS
from utils.spectrograms import Spectrograms

NO_DISCRIMINATOR = "discriminator={periods: [], scales: 0, resolutions: []}"
EVERY_KIND = (
    "discriminator={periods: [2], scales: 2, resolutions: [256], "
    "dilated_layers: 2, windows: [1024]}"
)
UNWEIGHTED = (
    "loss_weights={mel: 0, stft: 0, subband_stft: 0, phase: 0, adversarial: 0, features: 0}"
)
LATE = ["discriminator_optimizer_params.start_step=2", "adversarial_start=3"]
WAITING = Stage(("generator",), with_adversarial=False)
LEARNING = Stage(("generator", "discriminator"), with_adversarial=False)
TEACHING = Stage(("generator", "discriminator"), with_adversarial=True)


def segments(number):
    audio = sentence(number)[4096:8192].view(2, 1, 2048)
    return Segments(audio, Spectrograms(USUAL_MELS).mel(audio))


def after_backward(*overrides, stage=TEACHING):
    """The generator and the discriminator, with the gradients of one batch."""
    config = config_of("vocoder_vocos_small", *overrides)
    networks = {"generator": untrained("vocoder_vocos_small").model, **build_discriminators(config)}
    optimizers = Optimizers(Accelerator())
    for name, network in networks.items():
        optimizers.add(name, network, config.optimizer_of(name))
    others = segments(1) if config.separate_discriminator_batch else None
    batch = SegmentBatch([], 1, 1, segments(0), others)
    train_vocoder.backpropagate(optimizers, Spectrograms(config.audio), config, batch, stage)
    return networks["generator"], networks.get("discriminator")


def gradient_of(network):
    return torch.cat([parameter.grad.flatten() for parameter in network.parameters()])


@pytest.mark.parametrize("criterion", ["least_squares", "hinge"])
@pytest.mark.parametrize(
    "loss", ["mel", "stft", "subband_stft", "phase", "adversarial", "features"]
)
def test_each_loss_reaches_the_generator_by_its_weight(loss, criterion):
    settings = UNWEIGHTED, f"adversarial_criterion={criterion}"
    once = gradient_of(after_backward(*settings, f"loss_weights.{loss}=1")[0])
    thrice = gradient_of(after_backward(*settings, f"loss_weights.{loss}=3")[0])
    assert once.norm() > 1e-6
    assert (thrice - 3 * once).norm() < 1e-3 * once.norm()


@pytest.mark.parametrize(
    "kind", ["periods=[3]", "scales=2", "resolutions=[256]", "dilated_layers=3", "windows=[2048]"]
)
def test_each_discriminator_alone_teaches_and_learns(kind):
    settings = UNWEIGHTED, "loss_weights.adversarial=1", NO_DISCRIMINATOR, f"discriminator.{kind}"
    generator, discriminator = after_backward(*settings, "discriminator.channels=256")
    assert gradient_of(generator).any()
    assert gradient_of(discriminator).any()


@pytest.mark.parametrize("criterion", ["least_squares", "hinge"])
@pytest.mark.parametrize("separate", [False, True])
def test_the_shared_pass_gives_the_gradients_of_two_plain_ones(separate, criterion):
    weights = UNWEIGHTED, "loss_weights={adversarial: 1, features: 2}"
    choices = f"separate_discriminator_batch={separate}", f"adversarial_criterion={criterion}"
    generator, discriminator = after_backward(*weights, *choices)
    shared = gradient_of(generator), gradient_of(discriminator)
    generator.zero_grad()
    real, fake = discriminator(segments(0).audio, generator(segments(0).mel))
    (adversarial_loss(fake, criterion) + 2 * feature_loss(real, fake)).backward()
    discriminator.zero_grad()
    audio, mel = segments(int(separate))
    discriminator_loss(*discriminator(audio, generator(mel).detach()), criterion).backward()
    torch.testing.assert_close(shared, (gradient_of(generator), gradient_of(discriminator)))


def test_the_discriminator_first_waits_then_learns_and_then_teaches(corpus, tmp_path, monkeypatch):
    alone = gradient_of(after_backward(NO_DISCRIMINATOR, stage=WAITING)[0])
    generator, discriminator = after_backward(stage=WAITING)
    assert all(parameter.grad is None for parameter in discriminator.parameters())
    assert torch.equal(gradient_of(generator), alone)
    generator, discriminator = after_backward(stage=LEARNING)
    assert gradient_of(discriminator).any()
    torch.testing.assert_close(gradient_of(generator), alone)
    generator, _ = after_backward(stage=TEACHING)
    assert not torch.allclose(gradient_of(generator), alone)

    spy = Mock(wraps=train_vocoder.backpropagate)
    monkeypatch.setattr(train_vocoder, "backpropagate", spy)
    succeeds(train("vocoder_vocos_small", corpus, tmp_path, *LATE, "max_steps=4"))
    assert [call.args[-1] for call in spy.call_args_list] == [WAITING, WAITING, LEARNING, TEACHING]


@pytest.mark.parametrize("recipe", [name for name in TINY if not name.endswith(("v1", "v2"))])
def test_every_recipe_trains_and_resumes_exactly(recipe, corpus, tmp_path):
    settings = [EVERY_KIND, *LATE, "batch_size=3"]
    succeeds(train(recipe, corpus, tmp_path / "whole", *settings, "max_steps=4"))
    for steps in (1, 3, 4):
        succeeds(train(recipe, corpus, tmp_path / "parts", *settings, f"max_steps={steps}"))
    assert same_at_step(4, tmp_path / "whole", tmp_path / "parts")
    weights = (tmp_path / f"whole/checkpoints/step_{step}/model.safetensors" for step in (2, 4))
    assert not same_tensors(*weights)


@pytest.mark.parametrize(("small", "published"), SMALL.items())
def test_a_small_recipe_trains_the_published_network_with_other_widths(
    small, published, corpus, tmp_path
):
    def design(recipe):
        sizes = config_of(recipe, tiny=False).model
        fields = dict(getattr(sizes, sizes.name))
        counts = ("channels", "layers", "mixtures", "bits")
        return sizes.name, {key: fields[key] for key in fields if not key.endswith(counts)}

    assert design(small) == design(published)
    succeeds(train(small, corpus, tmp_path, "max_steps=1", "validate_every=null"))
    assert metrics(tmp_path)[-1]["train/grad_norm_generator"] > 0


def test_two_processes_give_one_large_batch_across_a_late_start_and_a_resume(corpus, tmp_path):
    """Two processes see the very batches that one does with two accumulation steps."""
    updates = {"vocoder_vocos_small": {5, 3}, "vocoder_wavernn": {5}}
    settings = [*LATE, "separate_discriminator_batch=true", "optimizer_params.warmup_steps=0"]
    settings += ["optimizer_params.eps=1e-3", "discriminator_optimizer_params.eps=1e-3"]
    jobs = []
    for recipe, steps in itertools.product(updates, (1, 5)):
        folder = tmp_path / recipe / "shared"
        options = arguments(recipe, corpus, folder, *settings, f"max_steps={steps}")
        jobs.append(job_with_arguments("train_vocoder", folder, options))
    run_on_two_forks(*program(jobs))
    settings += ["max_steps=5", "gradient_accumulation_steps=2"]
    for recipe, expected in updates.items():
        succeeds(train(recipe, corpus, tmp_path / recipe / "alone", *settings))
        for name in ("model", "training"):
            file = f"checkpoints/step_5/{name}.safetensors"
            alone = read_tensors(tmp_path / recipe / "alone" / file)
            shared = read_tensors(tmp_path / recipe / "shared" / file)
            for key, value in alone.items():
                # Batch norms' running statistics are the first process's alone.
                if not re.search("^random|running|num_batches_tracked$", key):
                    torch.testing.assert_close(value, shared[key], atol=2e-4, rtol=1e-2, msg=key)
        moments = section("optimizer/", shared)
        assert {int(count) for key, count in moments.items() if key.endswith("/step")} == expected


def test_a_real_launch_on_bare_audio_logs_what_it_should(tmp_path):
    for number in range(5):
        write_audio(tmp_path / "audio" / f"{number}.flac", sentence(number))
    settings = ["epochs=2", "log_every=100", "validation_samples=1", "log_parameters=true"]
    settings += ["best_by=stoi", "dataset_params.loader_workers=1"]
    folder = tmp_path / "run"
    options = arguments("vocoder_vocos_small", tmp_path / "audio", folder, *settings)
    output = run_forked(*LAUNCH, "--mixed_precision=bf16", "train_vocoder.py", *options)
    assert "4 to train on" in output

    first, *epochs = metrics(folder)
    assert [record["step"] for record in epochs] == [2, 4]
    for record in epochs:
        assert record["train/epoch_mel"] == pytest.approx(record["train/mel"])
        assert record["perf/epoch_seconds"] == pytest.approx(2 * record["perf/step_seconds"])
    assert {"val/mel", "val/stft", "val/stoi"} <= first.keys()
    assert "val/discriminator" in epochs[-1]
    files = sorted(path.name[2:] for path in (folder / "samples/step_4").iterdir())
    assert files == ["generated.wav", "mel.png", "recording.wav", "waveform.png"]
    tags = EventAccumulator(str(folder / "tensorboard")).Reload().Tags()
    assert "parameters/generator.head.weight" in tags["histograms"]
    assert "parameters/generator.head.weight/std" in tags["scalars"]
    assert "Symbol" not in (folder / "train_data/report.html").read_text(encoding="utf-8")
    manifest = folder / "train_data/manifest.jsonl"
    again = train("vocoder_vocos_small", manifest, tmp_path / "again", "max_steps=1")
    assert "Kept 5 clips" in succeeds(again)


def test_one_clip_fills_a_batch(tmp_path):
    clip = write_audio(tmp_path / "audio/only.wav", sentence())
    assert "train_vocoder.py" in succeeds(prepare(clip.parent, "--audio-only", "--out", tmp_path))
    settings = "batch_size=null", "batch_seconds=1", "max_steps=1"
    succeeds(train("vocoder_vocos_small", tmp_path / "manifest.jsonl", tmp_path / "run", *settings))
    record = metrics(tmp_path / "run")[-1]
    seconds = record["perf/audio_seconds_per_second"] * record["perf/step_seconds"]
    assert seconds == pytest.approx(10 * 8 * 256 / 22050)


def test_it_learns_real_speech(speech, tmp_path):
    files = sorted((speech / "kathleen/data").glob("*.flac"))[:24]
    (tmp_path / "list.txt").write_text("".join(f"{file}|Some words.\n" for file in files))
    settings = ["model.vocos={channels: 64, layers: 2, mel_prior: false}", NO_DISCRIMINATOR]
    settings += ["segment_frames=16", "max_steps=200", "batch_size=4", "save_every=999"]
    settings += ["scoring.scores=[stoi]"]
    succeeds(train("vocoder_vocos_small", tmp_path / "list.txt", tmp_path / "run", *settings))
    first, *_, last = metrics(tmp_path / "run")
    assert last["val/mel"] < 0.7 * first["val/mel"]
    assert last["val/stoi"] > first["val/stoi"] + 0.2


@pytest.fixture
def teacher(corpus, tmp_path):
    """Mels that are a little off, as a model's would be."""
    (tmp_path / "mels").mkdir()
    for path in corpus.glob("wavs/*"):
        audio = torch.from_numpy(soundfile.read(path, dtype="float32")[0])
        mel = Spectrograms(USUAL_MELS).mel(audio[None, None])[0]
        np.save(tmp_path / "mels" / path.stem, mel + 1)
    return tmp_path / "mels"


def test_fine_tuning_on_teacher_mels_learns_their_bias(corpus, teacher, tmp_path):
    succeeds(train("vocoder_vocos_small", corpus, tmp_path / "base", "max_steps=1"))
    np.save(teacher / "clip1.npy", np.load(teacher / "clip1.npy")[:, :-3])
    (teacher / "clip2.npy").unlink()
    shutil.copy(tmp_path / "base/model/config.json", teacher)
    settings = [f"pretrained_model={tmp_path / 'base'}", f"teacher_mels={teacher}", "max_steps=30"]
    settings += ["optimizer_params={lr: 0.01, warmup_steps: 0}", "validation_samples=1"]
    settings += ["validation_segments=16", "save_every=99"]
    succeeds(train("vocoder_vocos_small", corpus, tmp_path / "tuned", *settings))
    first, *_, last = metrics(tmp_path / "tuned")
    assert last["val/mel"] < 0.85 * first["val/mel"]
    short, missing = read_lines(tmp_path / "tuned/train_data/rejected.jsonl")
    assert "frames, and its audio has" in short["reason"]
    assert "clip2.npy" in missing["reason"]


def test_teacher_mels_of_another_kind_are_refused(corpus, teacher, trained, tmp_path):
    def refusal():
        setting = f"teacher_mels={teacher}"
        return fails(train("vocoder_vocos_small", corpus, tmp_path / "run", setting))

    for path in teacher.iterdir():
        np.save(path, np.load(path) / np.log(10))
    assert "nepers from the recordings' own" in refusal()
    shutil.copy(trained / "model/config.json", teacher)
    assert "audio.f_max (11025.0 and 8000.0), audio.mel_convention (vits and hifigan)" in refusal()


@pytest.mark.parametrize(
    ("recipe", "override", "expected"),
    [
        ("vocoder_vocos_small", "model.melgan.channels=64", "exactly one of the sections"),
        ("vocoder_vocos_small", "model.vocos.chanels=64", "Did you mean 'model.vocos.channels'"),
        ("vocoder_multiband_melgan", "model.melgan.multi_band=false", "give 64 samples a frame"),
        ("vocoder_wavernn", "audio.hop_length=300", "audio.hop_length is 300"),
        ("vocoder_vocos_small", "discriminator.windows=[4096]", "within the 2048 samples"),
        ("vocoder_vocos_small", "discriminator.windows=[1536]", "times a divisor of 256"),
        ("vocoder_vocos_small", "segment_frames=3", "segment_frames must be 4 or more"),
        ("vocoder_vocos_small", UNWEIGHTED, "nothing to learn from"),
        ("vocoder_vocos_small", "best_by=word_error", "a vocoder reads none"),
        ("vocoder_vocos_small", "teacher_mels=absent", "teacher_mels: absent is no folder"),
    ],
)
def test_mistakes_are_named(recipe, override, expected, corpus, tmp_path):
    assert expected in fails(train(recipe, corpus, tmp_path, override, "max_steps=1"))


def test_a_run_may_change_its_inference_schedule_but_not_its_network(corpus, trained, tmp_path):
    succeeds(train("vocoder_wavegrad", corpus, tmp_path, "max_steps=1"))
    schedule = "model.wavegrad.inference_schedule.betas=[0.001, 0.1]"
    succeeds(train("vocoder_wavegrad", corpus, tmp_path, "max_steps=2", schedule))
    tuning = f"pretrained_model={tmp_path / 'model'}", "max_steps=1", schedule.replace("0.1", "0.3")
    succeeds(train("vocoder_wavegrad", corpus, tmp_path / "tuned", *tuning))
    for folder, last in [(tmp_path, 0.1), (tmp_path / "tuned", 0.3)]:
        card = json.loads((folder / "model/config.json").read_text())
        assert card["model"]["wavegrad"]["inference_schedule"]["betas"] == [0.001, last]
    assert "model.wavegrad (set, now null)" in train("vocoder_vocos_small", corpus, tmp_path).output
    other = train("vocoder_vocos_small", corpus, tmp_path / "other", f"pretrained_model={trained}")
    assert "of kind 'vits'" in other.output
