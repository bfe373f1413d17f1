import re
import shutil

import pytest
import torch
from acoustic_models import METHODS, adapt, arguments, train
from forks import run_on_two_forks
from run_folders import model_weights, same_at_step
from support import call, fails, succeeds, write_corpus

import synthesize
from inference.acoustic.voice import AcousticVoice
from utils.model_folder import read_tensors

ADAPTER = "model/adapter.safetensors"


@pytest.fixture(scope="module")
def new_speakers(tmp_path_factory):
    """Three new speakers, who use some phones that the base never met."""
    return write_corpus(tmp_path_factory.mktemp("new"), clips=16, speakers=["cy", "di", "ed"])


def mel(model):
    return next(AcousticVoice.load(model).predictions("The kettle sang.", "di")).mel


def changed(base, adapted):
    before, after = model_weights(base), model_weights(adapted)
    return {name for name in before if not torch.equal(before[name], after[name])}


@pytest.mark.parametrize("method", METHODS)
def test_an_adapter_trains_alone_and_is_saved_alone(acoustic, new_speakers, tmp_path, method):
    settings = f"adapter.method={method}", "max_steps=8"
    output = succeeds(adapt(acoustic, new_speakers, tmp_path, *settings))
    assert "The model lacks some symbols" in output
    assert not changed(acoustic, tmp_path)
    whole, adapter = model_weights(tmp_path), read_tensors(tmp_path / ADAPTER)
    assert adapter.keys() == whole.keys() - model_weights(acoustic).keys()
    earlier = read_tensors(tmp_path / "checkpoints/step_4/adapter.safetensors")
    assert not any(torch.equal(adapter[name], earlier[name]) for name in adapter)
    trained, total = (sum(map(torch.numel, tensors.values())) for tensors in (adapter, whole))
    assert f"Trainable: {trained:,} of {total:,} parameters, {trained / total:.2%}" in output
    assert torch.equal(mel(tmp_path / ADAPTER), mel(tmp_path))


def test_train_only_frees_the_names_that_contain_a_pattern(acoustic, new_speakers, tmp_path):
    setting = "adapter={method: null, train_only: [norm, head.b]}"
    succeeds(adapt(acoustic, new_speakers, tmp_path, setting))
    names = {name for name in model_weights(acoustic) if re.search(r"norm|head\.b", name)}
    assert changed(acoustic, tmp_path) == names
    assert read_tensors(tmp_path / ADAPTER).keys() == names | {"adapter.weight"}
    assert torch.equal(mel(tmp_path / ADAPTER), mel(tmp_path))


def test_a_pattern_that_matches_nothing_is_an_error(acoustic, new_speakers, tmp_path):
    result = adapt(acoustic, new_speakers, tmp_path, "adapter.train_only=[norm, decodr]")
    assert result.exit_code
    assert "no tensor's name contains 'decodr'. Did you mean 'decoder'?" in result.output


def test_a_part_that_starts_late_thaws_only_its_adapter(acoustic, new_speakers, tmp_path):
    late = "optimizer_params.parts={decoder: {start_step: 1}}"
    succeeds(adapt(acoustic, new_speakers, tmp_path, late, "max_steps=3"))
    assert not changed(acoustic, tmp_path)
    assert read_tensors(tmp_path / ADAPTER)["decoder.adapter.0.up.weight"].any()


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("text.phonemizer=characters", "an adapter cannot add any"),
        (
            "optimizer_params.freeze=[adapter, encoder, durations, pitch, energy, decoder]",
            "nothing",
        ),
        ("load_only_params=false", "no use for its base's optimiser"),
    ],
)
def test_what_an_adapter_cannot_do_is_refused(acoustic, new_speakers, tmp_path, setting, expected):
    assert expected in adapt(acoustic, new_speakers, tmp_path, setting).output.partition("Error")[2]


def test_adapters_share_a_base_that_may_move_but_not_change(
    acoustic, corpus, new_speakers, tmp_path
):
    base = shutil.copytree(acoustic, tmp_path / "base")
    for method in ("lora", "bottleneck"):
        succeeds(adapt(base, new_speakers, tmp_path / method, f"adapter.method={method}"))
        shutil.copy(tmp_path / method / ADAPTER, tmp_path / f"{method}.safetensors")

    def speak(*options):
        return call(synthesize.main, *options, "--text=Hi.", "--seed=1", "-o", tmp_path / "out.wav")

    def audio_of(*options):
        succeeds(speak(*options))
        return (tmp_path / "out.wav").read_bytes()

    lora = tmp_path / "lora.safetensors"
    expected = audio_of(lora)
    assert audio_of(tmp_path / "bottleneck.safetensors") != expected
    moved = base.rename(tmp_path / "moved")
    assert "If the base has moved: python synthesize.py BASE --adapter" in speak(lora).output
    assert audio_of(moved, "--adapter", lora) == expected
    assert audio_of(moved, "--adapter", tmp_path / "lora") == expected
    succeeds(train(corpus, moved, "max_steps=9"))
    assert "was trained on other weights" in speak(moved, "--adapter", lora).output
    assert audio_of(tmp_path / "lora") == expected
    assert "is no adapter" in speak(moved, "--adapter", moved).output
    lora.write_bytes(lora.read_bytes()[:-9])
    assert "lora.safetensors is missing or damaged" in speak(lora).output
    again = adapt(tmp_path / "lora", new_speakers, tmp_path / "again")
    assert "has an adapter already" in again.output


def test_adapting_resumes_exactly_without_its_base_and_not_as_another_method(
    acoustic, new_speakers, tmp_path
):
    base = shutil.copytree(acoustic, tmp_path / "base")
    succeeds(adapt(base, new_speakers, tmp_path / "whole", "max_steps=4"))
    succeeds(adapt(base, new_speakers, tmp_path / "cut"))
    shutil.rmtree(base)
    succeeds(adapt(base, new_speakers, tmp_path / "cut", "max_steps=4"))
    assert same_at_step(4, tmp_path / "whole", tmp_path / "cut")
    error = fails(adapt(base, new_speakers, tmp_path / "cut", "adapter.method=prefix"))
    assert "other settings: adapter.method" in error


def test_two_processes_adapt_a_base_that_learnt_its_alignment(corpus, new_speakers, tmp_path):
    base, adapted = tmp_path / "base", tmp_path / "adapted"
    settings = "max_steps=2", "model.block_type=conformer", "model.speaker_encoder=resemblyzer"
    succeeds(train(corpus, base, *settings, recipe="acoustic"))
    settings = [f"pretrained_model={base}", "max_steps=3", "batch_by_speaker=true"]
    settings += ["adapter.method=hypernetwork"]
    options = arguments(new_speakers, adapted, *settings, recipe="acoustic_adapter")
    output = run_on_two_forks("train_acoustic.py", *options)
    assert "Durations: from the fitted aligner" in output
    assert not changed(base, adapted)
    assert torch.equal(mel(adapted / ADAPTER), mel(adapted))
