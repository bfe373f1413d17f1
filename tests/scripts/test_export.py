import json
import shutil

import numpy as np
import pytest
import soundfile
import torch
from foreign_models import JOHN, assert_same_audio, onnx_audio, write_transformers
from support import call, fails, run, succeeds, train, write_clip

import export
from data.demo import SENTENCES
from data.text.front_ends import FrontEnd
from inference.formats.onnx_tracing import trace
from inference.formats.piper import export as piper_export
from inference.formats.piper.config import piper_config
from inference.voice import Voice
from utils.model_folder import WEIGHTS, read_card, read_tensors, write_tensors
from utils.settings import TextSettings

TEXT = "Well, is the harbour near?"
QUIET = {"noise": 0, "duration_noise": 0}


def spoken_by_piper(file, *options, text=TEXT):
    pytest.importorskip("piper", reason="needs requirements-dev.txt")
    wave = file.with_suffix(".wav")
    quiet = ("--noise-scale=0", "--noise-w-scale=0", "--no-normalize")
    run("-m", "piper", "-m", file, "-f", wave, *quiet, *options, text)
    return soundfile.read(wave)[0]


@pytest.fixture(scope="module")
def piper_file(trained, tmp_path_factory):
    file = tmp_path_factory.mktemp("piper") / "voice.onnx"
    output = run("export.py", trained, "--format=piper", "-o", file)
    assert "onnxruntime matches PyTorch" in output
    assert "Warning" not in output
    return file


def test_piper_speaks_each_speaker_as_we_do(trained, piper_file):
    config = json.loads(piper_file.with_name("voice.onnx.json").read_text(encoding="utf-8"))
    assert config["speaker_id_map"] == {"ann": 0, "bob": 1}
    voice = Voice.load(trained)
    for number, speaker in enumerate(["ann", "bob"]):
        audio = voice.speak(TEXT, speaker, **QUIET)
        assert_same_audio(audio, spoken_by_piper(piper_file, f"--speaker={number}"))

    reloaded = Voice.load(piper_file)
    assert reloaded.card.model_dump(exclude={"model"}) == voice.card.model_dump(exclude={"model"})
    assert_same_audio(reloaded.speak(TEXT, "bob", **QUIET), audio)


@pytest.mark.parametrize("language", ["en-gb", "fr-fr", "no", "pt_BR"])
def test_piper_finds_the_language_by_whichever_name_we_had(trained, language):
    piper = pytest.importorskip("piper.phonemize_espeak", reason="needs requirements-dev.txt")
    text = TextSettings(language=language)
    changes = {"text": text, "default_language": language}
    config = piper_config(read_card(trained / "model").model_copy(update=changes), 256)
    (piper_phones,) = piper.EspeakPhonemizer().phonemize(config["espeak"]["voice"], "10")
    assert ["".join(piper_phones)] == FrontEnd(text).phonemize("10").sentences


def test_piper_reads_in_the_language_that_we_speak_by_default(tmp_path):
    rows = ["audio|language|text"]
    for number, text in enumerate(SENTENCES[:4]):
        rows.append(f"{write_clip(tmp_path / f'{number}.wav', text)}|de|{text}")
    (tmp_path / "list.csv").write_text("\n".join(rows))
    options = "text.other_languages=de", "model.inputs.languages=true", "validate_every=null"
    succeeds(train(tmp_path / "list.csv", tmp_path / "run", "max_steps=1", *options))
    # One step leaves the voice nearly silent, and its languages nearly alike.
    stored = tmp_path / "run/model" / WEIGHTS
    weights = {name: tensor.clone() for name, tensor in read_tensors(stored).items()}
    weights["inputs.languages.weight"].normal_(generator=torch.Generator().manual_seed(0))
    weights["decoder.output.weight"] *= 100
    write_tensors(stored, weights)
    file = tmp_path / "voice.onnx"
    output = succeeds(call(export.main, tmp_path / "run", "--format=piper", "-o", file))
    assert "Piper will read all text as de" in output
    audio = Voice.load(tmp_path / "run").speak("Gute Nacht.", **QUIET)
    assert_same_audio(audio, spoken_by_piper(file, text="Gute Nacht."))


def test_piper_speaks_a_model_that_reads_letters(tmp_path):
    write_transformers(tmp_path / "mms")
    file = tmp_path / "voice.onnx"
    result = call(export.main, tmp_path / "mms", "--format=piper", "-o", file)
    assert "cannot say ä" in result.output
    audio = Voice.load(tmp_path / "mms").speak("A Kite")
    assert_same_audio(audio, spoken_by_piper(file, text="A Kite"))
    assert_same_audio(Voice.load(file).speak("A Kite"), audio)


@pytest.mark.usefixtures("speech")
def test_a_published_voice_comes_out_as_it_went_in(tmp_path):
    import onnxruntime

    file = tmp_path / "john.onnx"
    assert call(export.main, JOHN, "--format=piper", "-o", file).exit_code == 0
    voice = Voice.load(JOHN)
    # This voice's flow magnifies float32 rounding to 1e-4, and Piper's 16 bits add up to 6e-5.
    assert_same_audio(voice.speak(TEXT, **QUIET), spoken_by_piper(file), within=2e-4)

    (tokens,) = voice.sentences(TEXT)
    assert_same_audio(voice.speak(TEXT, speed=0.5, **QUIET), onnx_audio(file, tokens, 2.0))
    inputs = {"input": np.array([tokens] * 2), "input_lengths": np.array([len(tokens)] * 2)}
    session = onnxruntime.InferenceSession(file)
    (noisy,) = session.run(None, inputs | {"scales": np.array([0.6, 1, 0], np.float32)})
    assert np.abs(noisy[0] - noisy[1]).max() > 0.01


def test_an_export_that_differs_fails_and_leaves_the_earlier_one(trained, tmp_path, monkeypatch):
    file = tmp_path / "voice.onnx"
    file.write_text("earlier")

    def trace_a_louder_voice(graph, *arguments):
        with torch.no_grad():
            graph.vits.decoder.output.weight *= 2
        trace(graph, *arguments)

    monkeypatch.setattr(piper_export, "trace", trace_a_louder_voice)
    assert "Nothing was exported" in fails(call(export.main, trained, "--format=piper", "-o", file))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_the_output_must_be_another_onnx_file(trained, piper_file, tmp_path):
    assert "ends in .onnx" in call(export.main, trained, "--format=piper", "-o", tmp_path).output
    file = shutil.copy(piper_file, tmp_path)
    shutil.copy(f"{piper_file}.json", tmp_path)
    assert "the model itself" in call(export.main, tmp_path, "--format=piper", "-o", file).output
