import json
import shutil

import numpy as np
import onnx
import pytest
import soundfile
import torch
from foreign_models import JOHN, assert_same_audio, onnx_audio, write_transformers
from piper_reference import ids_in_each_runtime
from support import ROOT, call, fails, run, succeeds, train, write_clip

import export
from data.demo import SENTENCES
from data.text.front_ends import FrontEnd
from inference.formats.onnx_tracing import trace
from inference.formats.piper import graph as piper_graph
from inference.formats.piper.config import piper_config
from inference.voice import Voice
from utils.errors import UserError
from utils.model_folder import CARD, WEIGHTS, read_card, read_tensors, write_tensors
from utils.settings import TextSettings

TEXT = "Well, is the harbour near?"
QUIET = {"noise": 0, "duration_noise": 0}


def spoken_by_piper(file, *options, text=TEXT):
    pytest.importorskip("piper", reason="needs requirements-dev.txt")
    wave = file.with_suffix(".wav")
    quiet = ("--noise-scale=0", "--noise-w-scale=0", "--no-normalize")
    run("-m", "piper", "-m", file, "-f", wave, *quiet, *options, text)
    return soundfile.read(wave)[0]


def changed_copy(run_folder, folder, **changes):
    """A copy of a run's model, with other values in its card."""
    card = read_card(shutil.copytree(run_folder / "model", folder))
    (folder / CARD).write_text(card.model_copy(update=changes).as_json(), encoding="utf-8")
    return folder


@pytest.fixture(scope="module")
def fine_tuned(trained, tmp_path_factory):
    """A voice whose default speaker is its second, and that has a dictionary."""
    text = TextSettings(dictionary={"Zorblax": "zorb lacks"})
    folder = tmp_path_factory.mktemp("fine_tuned") / "model"
    return changed_copy(trained, folder, default_speaker_id=1, text=text)


@pytest.fixture(scope="module")
def piper_file(fine_tuned, tmp_path_factory):
    file = tmp_path_factory.mktemp("piper") / "voice.onnx"
    output = run("export.py", fine_tuned, "--format=piper", "--without-dictionary", "-o", file)
    assert "onnxruntime matches PyTorch" in output
    assert "Warning" not in output
    return file


def test_piper_speaks_each_speaker_as_we_do_and_the_default_is_0(fine_tuned, piper_file):
    config = json.loads(piper_file.with_name("voice.onnx.json").read_text(encoding="utf-8"))
    assert (config["speaker_id_map"], config["default_speaker_id"]) == ({"bob": 0, "ann": 1}, 0)
    voice = Voice.load(fine_tuned)
    for number, speaker in enumerate([None, "ann"]):
        audio = voice.speak(TEXT, speaker, **QUIET)
        assert_same_audio(audio, spoken_by_piper(piper_file, f"--speaker={number}"))

    reloaded = Voice.load(piper_file)
    changed = {"model", "text", "speakers", "default_speaker_id"}
    assert reloaded.card.model_dump(exclude=changed) == voice.card.model_dump(exclude=changed)
    assert_same_audio(reloaded.speak(TEXT, "ann", **QUIET), audio)
    assert_same_audio(reloaded.speak(TEXT, **QUIET), voice.speak(TEXT, "bob", **QUIET))


def test_an_export_holds_what_its_card_says_and_nothing_private(fine_tuned, piper_file):
    card = piper_file.with_name("voice.onnx.md").read_text(encoding="utf-8")
    for fact in ("en-us", "bob (0), ann (1)", "left out of this export: 1", "piper -m voice.onnx"):
        assert fact in card
    content = b"".join(path.read_bytes() for path in piper_file.parent.iterdir())
    for private in ("Zorblax", fine_tuned, piper_file.parent, ROOT, "site-packages"):
        assert str(private).encode() not in content


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ({"dictionary": {"SQL": "sequel"}}, "SQL. Add --without-dictionary"),
        ({"other_languages": ["de"]}, "--language en-us"),
        ({"language": "ar"}, "vowel marks"),
        ({"phonemizer": "none"}, "text.phonemizer is none"),
    ],
)
def test_what_piper_would_read_differently_is_refused(trained, tmp_path, text, message):
    changes = {"text": TextSettings(**text), "default_language": None}
    model = changed_copy(trained, tmp_path / "model", **changes)
    assert message in fails(call(export.main, model, "--format=piper", "-o", tmp_path / "a.onnx"))
    assert list(tmp_path.iterdir()) == [model]


def test_weights_that_are_not_finite_are_refused(trained, tmp_path):
    model = changed_copy(trained, tmp_path / "model")
    weights = {name: tensor.clone() for name, tensor in read_tensors(model / WEIGHTS).items()}
    weights["text_encoder.embedding.weight"][5, 0] = torch.nan
    write_tensors(model / WEIGHTS, weights)
    error = fails(call(export.main, model, "--format=piper", "-o", tmp_path / "a.onnx"))
    assert "not finite, in text_encoder.embedding.weight" in error


@pytest.mark.parametrize("language", ["en-gb", "fr-fr", "no", "pt_BR"])
def test_piper_finds_the_language_by_whichever_name_we_had(trained, language):
    piper = pytest.importorskip("piper.phonemize_espeak", reason="needs requirements-dev.txt")
    text = TextSettings(language=language)
    changes = {"text": text, "default_language": language}
    config = piper_config(read_card(trained / "model").model_copy(update=changes), {}, 256)
    (piper_phones,) = piper.EspeakPhonemizer().phonemize(config["espeak"]["voice"], "10")
    assert ["".join(piper_phones)] == FrontEnd(text).phonemize("10").sentences


def test_piper_reads_in_the_chosen_language(tmp_path):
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
    arguments = tmp_path / "run", "--format=piper", "-o", file
    assert "--language de" in fails(call(export.main, *arguments))
    succeeds(call(export.main, *arguments, "--language=de"))
    assert Voice.load(file).card.text.languages == ["de"]
    audio = Voice.load(tmp_path / "run").speak("Gute Nacht.", **QUIET)
    assert_same_audio(audio, spoken_by_piper(file, text="Gute Nacht."))


def test_piper_speaks_a_model_that_reads_letters(tmp_path):
    write_transformers(tmp_path / "mms")
    file = tmp_path / "voice.onnx"
    succeeds(call(export.main, tmp_path / "mms", "--format=piper", "-o", file))
    audio = Voice.load(tmp_path / "mms").speak("A Kite Bär")
    written = "A $Kite_ Bär"  # the model has neither sign
    assert_same_audio(audio, spoken_by_piper(file, text=written))
    config_file = tmp_path / "voice.onnx.json"
    config = json.loads(config_file.read_text(encoding="utf-8"))
    assert_same_audio(
        audio, onnx_audio(file, ids_in_each_runtime(written, config["phoneme_id_map"])["libpiper"])
    )
    assert_same_audio(Voice.load(file).speak("A Kite Bär"), audio)

    config_file.write_text(json.dumps(config | {"voxloop": {}}))
    with pytest.raises(UserError, match="lacks the section voxloop"):
        Voice.load(file)


@pytest.mark.usefixtures("speech")
def test_a_published_voice_comes_out_as_it_went_in(tmp_path):
    import onnxruntime

    file = tmp_path / "john.onnx"
    assert call(export.main, JOHN, "--format=piper", "-o", file).exit_code == 0
    voice = Voice.load(JOHN)
    # This voice's flow magnifies float32 rounding to 1e-4, and levelling it triples that.
    assert_same_audio(voice.speak(TEXT, **QUIET), spoken_by_piper(file), within=5e-4)

    (tokens,) = voice.sentences(TEXT)
    slow = voice.speak(TEXT, speed=0.5, **QUIET)
    assert_same_audio(slow, onnx_audio(file, tokens, 2.0), within=5e-4)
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

    monkeypatch.setattr(piper_graph, "trace", trace_a_louder_voice)
    assert "Nothing was exported" in fails(call(export.main, trained, "--format=piper", "-o", file))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_the_output_must_be_another_onnx_file(trained, piper_file, tmp_path):
    assert "ends in .onnx" in call(export.main, trained, "--format=piper", "-o", tmp_path).output
    long_name = tmp_path / f"{'v' * 245}.onnx"
    assert "at most 200" in fails(call(export.main, trained, "--format=piper", "-o", long_name))
    file = shutil.copy(piper_file, tmp_path)
    shutil.copy(f"{piper_file}.json", tmp_path)
    assert "replace the input" in fails(call(export.main, tmp_path, "--format=piper", "-o", file))


@pytest.mark.parametrize("name", ["voice.onnx.json", "voice.onnx.md"])
def test_only_unedited_files_of_an_earlier_export_are_replaced(
    trained, piper_file, tmp_path, monkeypatch, name
):
    def write_placeholder(model, card, path, translator):
        onnx.save(onnx.ModelProto(doc_string=card.speakers[0]), path, format="protobuf")
        return 0.0

    monkeypatch.setattr("inference.formats.piper.export.write_graph", write_placeholder)
    monkeypatch.setattr("inference.formats.piper.export.level_output", lambda *_: None)
    folder = shutil.copytree(piper_file.parent, tmp_path / "voices")
    arguments = trained, "--format=piper", "-o", folder / "voice.onnx"
    earlier_file = (folder / name).stat().st_ino
    succeeds(call(export.main, *arguments))
    assert (folder / name).stat().st_ino != earlier_file

    (folder / name).write_text("edited")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert f"edited since: {name}" in fails(call(export.main, *arguments))
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
