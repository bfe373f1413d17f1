"""Files that earlier format versions wrote still open whole. Never regenerate them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from acoustic_models import BLOCKS, METHODS
from support import call, prepare, read_lines, recipe_arguments, succeeds

import align
import train_acoustic
import train_speechlm
import train_vits
import train_vocoder
from data.speechlm.cues import cues_of, words_in
from data.text.front_ends import FrontEnd
from inference.acoustic.voice import AcousticVoice
from inference.speechlm.voice import SpeechLmVoice
from inference.vocoder import Vocoder
from inference.voice import Voice
from utils.checkpoint_format import read_state
from utils.model_folder import read_tensors

STORED = Path(__file__).parent
VERSIONS = sorted(STORED.glob("v[0-9]*"))
each_version = pytest.mark.parametrize("stored", VERSIONS, ids=lambda path: path.name)


def continues(script, run):
    """Check that a run takes its third step with its stored optimiser, and return its output."""
    result = call(script.main, "-p", f"{run}/config.yml", "--set=max_steps=3")
    assert "Resuming from" in result.output
    state = read_tensors(Path(run, "checkpoints/step_3/training.safetensors"))
    assert {int(value) for name, value in state.items() if name.endswith("/step")} == {3}
    return result.output


@each_version
def test_a_model_speaks_as_it_did(stored):
    voice = Voice.load(stored / "run/checkpoints/step_2")
    audio = voice.speak("ab ba", "bob", noise=0, duration_noise=0, loudness=None)
    np.testing.assert_allclose(audio, soundfile.read(stored / "spoken.wav")[0], atol=1e-5)


@each_version
def test_a_run_continues_from_its_own_config(stored, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "copy"))
    assert "starts again" not in continues(train_vits, "run")


def test_a_checkpoint_of_version_2_continues_and_knows_its_clips(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "v5", tmp_path / "copy"))
    assert read_state(Path("checkpoint_2/checkpoints/step_2")).format_version == 2
    output = continues(train_vits, "checkpoint_2")
    assert "Clips since" not in output
    assert "starts again" not in output


def test_an_earlier_run_keeps_its_settings_under_todays_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "v4", tmp_path / "copy"))
    arguments = recipe_arguments("vits", "corpus", "run", "max_steps=3")
    assert "keeps its own settings" in succeeds(call(train_vits.main, *arguments))
    before, after = (read_state(Path(f"run/checkpoints/step_{step}")).config for step in (2, 3))
    for key in ("batch_size", "segment_frames"):
        assert after[key] == before[key]
    assert after["optimizer_params"] == {"method": "adamw"} | before["optimizer_params"]


@each_version
def test_a_manifest_keeps_every_field(stored, tmp_path):
    prepare(stored / "corpus", "--out", tmp_path, "--set=text.phonemizer=characters")
    before = read_lines(stored / "corpus/manifest.jsonl")
    after = read_lines(tmp_path / "manifest.jsonl")
    for old, new in zip(before, after, strict=True):
        assert old | {"audio": str(stored / "corpus" / old["audio"])} == new


def test_a_model_with_styles_and_languages_speaks_as_it_did():
    stored = STORED / "v2"
    voice = Voice.load(stored / "styled")
    audio = voice.speak(
        "ab ba", "bob", language="de", style="calm", noise=0, duration_noise=0, loudness=None
    )
    np.testing.assert_allclose(audio, soundfile.read(stored / "styled.wav")[0], atol=1e-5)


@pytest.mark.parametrize("name", ["v2/gaussian", "v2/attention", "v5/attention_states"])
def test_an_aligner_aligns_as_it_did(name, tmp_path):
    model = STORED / name
    call(align.main, model, model.parent / "corpus", "--out", tmp_path)
    files = model.with_suffix(".jsonl"), tmp_path / "alignments.jsonl"
    for old, new in zip(*map(read_lines, files), strict=True):
        assert old | {"confidence": pytest.approx(old["confidence"], abs=2e-4)} == new


@pytest.mark.parametrize(
    "name", ["vocos", "hifigan", "melgan", "parallel_wavegan", "wavegrad", "wavernn"]
)
def test_a_vocoder_computes_what_it_did(name):
    """The noise is stored too, since torch's random numbers may change between its versions."""
    stored = STORED / "v3" / name
    model = Vocoder.load(stored).model
    known = read_tensors(stored / "known.safetensors")
    inputs = [known[key] for key in ("mel", "audio", "level") if key in known]
    with torch.no_grad():
        found = model.predict_noise(*inputs) if name == "wavegrad" else model(*inputs)
    torch.testing.assert_close(found, known["output"])


def test_a_wavegrad_with_an_envelope_computes_what_it_did():
    stored = STORED / "v5" / "wavegrad_envelope"
    model = Vocoder.load(stored).model
    known = read_tensors(stored / "known.safetensors")
    with torch.no_grad():
        noise = model.predict_noise(known["mel"], known["audio"], known["level"])
    torch.testing.assert_close(model.envelope(noise, known["mel"]), known["output"])


def test_a_multi_band_wavernn_gives_audio_the_likelihood_that_it_did():
    stored = STORED / "v5" / "wavernn_bands"
    known = read_tensors(stored / "known.safetensors")
    with torch.no_grad():
        loss = Vocoder.load(stored).model(known["mel"], known["audio"])
    torch.testing.assert_close(loss, known["output"], atol=1e-3, rtol=0)


def test_a_vocoders_run_continues_with_every_kind_of_discriminator(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "v3", tmp_path / "copy"))
    continues(train_vocoder, "vocoder_run")


@pytest.mark.parametrize("name", [*BLOCKS, *(f"{method}.safetensors" for method in METHODS)])
def test_an_acoustic_model_or_an_adapter_predicts_what_it_did(name, monkeypatch):
    monkeypatch.chdir(STORED / "v4")
    voice = AcousticVoice.load(Path("acoustic", name))
    (found,) = voice.predictions("ab, ba ab ba!", "bob", noise=0)
    known = read_tensors(Path("mels.safetensors"))[name]
    torch.testing.assert_close(found.mel[0], known, atol=1e-3, rtol=0)


def test_an_acoustic_models_run_continues(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "v4", tmp_path / "copy"))
    continues(train_acoustic, "acoustic_run")


def test_a_quick_voice_speaks_as_it_did():
    folder = STORED / "v5"
    audio = Voice.load(folder / "quick_run/checkpoints/step_2").speak(
        "ab ba", "bob", noise=0, loudness=None
    )
    np.testing.assert_allclose(audio, soundfile.read(folder / "quick.wav")[0], atol=1e-3)


def test_a_quick_voices_run_continues_with_its_lesson(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "v5", tmp_path / "copy"))
    assert "lesson_flow" in continues(train_vits, "quick_run")


def test_a_vits_with_a_source_filter_decoder_speaks_as_it_did():
    folder = STORED / "v5"
    voice = Voice.load(folder / "muon_run/checkpoints/step_2")
    audio = voice.speak("ab ba", "bob", noise=0, duration_noise=0, loudness=None)
    known, _ = soundfile.read(folder / "source_filter_vits.wav")
    np.testing.assert_allclose(audio, known, atol=1e-3)


def test_a_run_continues_with_muons_momentum(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "v5", tmp_path / "copy"))
    continues(train_vits, "muon_run")
    state = read_tensors(Path("muon_run/checkpoints/step_3/training.safetensors"))
    assert any(name.endswith("/momentum") for name in state)


def test_a_source_filter_vocoder_computes_what_it_did():
    stored = STORED / "v5" / "source_filter"
    known = read_tensors(stored / "known.safetensors")
    found = Vocoder.load(stored).vocode(known["mel"])
    torch.testing.assert_close(found, known["output"], atol=1e-3, rtol=0)


def test_a_speech_language_model_reads_predicts_and_decodes_as_it_did():
    folder = STORED / "v4"
    voice = SpeechLmVoice.load(folder / "speechlm_run/checkpoints/step_2")
    known = read_tensors(folder / "speechlm.safetensors")
    codes = np.array([[0, 3], [2, 1], [3, 3]])
    assert voice.vocabulary.transcribed("ab é", "bob", codes).tokens == known["tokens"][0].tolist()
    logits = voice.model.transformer(known["tokens"]).logits[0, -1]
    torch.testing.assert_close(logits, known["logits"], atol=1e-4, rtol=0)
    torch.testing.assert_close(voice.codec.network.decode(torch.from_numpy(codes)), known["mel"])


def test_an_interleaved_language_model_speaks_and_encodes_as_it_did():
    folder = STORED / "v5"
    voice = SpeechLmVoice.load(folder / "interleaved_run/checkpoints/step_2")
    known = read_tensors(folder / "interleaved.safetensors")
    cues = cues_of(words_in("ab, ba.", "en-us", FrontEnd(voice.card.text)))
    spans = np.array_split(known["codes"].numpy(), len(cues))
    row = voice.vocabulary.interleaved(voice.vocabulary.voice_prompt("bob"), cues, spans)
    assert row.tokens == known["tokens"][0].tolist()
    logits = voice.model.transformer(known["tokens"]).logits[0, -1]
    torch.testing.assert_close(logits, known["logits"], atol=1e-4, rtol=0)
    audio = voice.codec.decode(known["codes"].numpy())
    torch.testing.assert_close(audio, known["audio"], atol=1e-3, rtol=0)
    assert voice.codec.network.quantiser.encode(known["frames"]).equal(known["codes"])


def test_an_interleaved_language_models_run_continues(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "v5", tmp_path / "copy"))
    continues(train_speechlm, "interleaved_run")


def test_an_earlier_language_model_keeps_its_codec_under_todays_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "v4", tmp_path / "copy"))
    arguments = recipe_arguments("speechlm", "corpus", "speechlm_run", "max_steps=3", "phrases=[]")
    succeeds(call(train_speechlm.main, *arguments))
    model = read_state(Path("speechlm_run/checkpoints/step_3")).config["model"]
    assert (model["codec"]["name"], model["interleaved"]) == ("mel", False)


def test_a_speech_language_models_run_continues_with_its_lora(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "v4", tmp_path / "copy"))
    continues(train_speechlm, "speechlm_run")
