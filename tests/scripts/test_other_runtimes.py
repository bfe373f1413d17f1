"""Exports in the real sherpa-onnx, of both major versions, and in the real wyoming-piper."""

import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from foreign_models import assert_same_audio, write_transformers
from hypothesis import given
from hypothesis import strategies as st
from mock_hub import serving
from support import ROOT, call, fails, run, succeeds, train

import export
from data.text.symbols import PIPER_SYMBOLS, SymbolTable
from inference.formats.export_files import export_card, voice_facts
from inference.formats.licences import base_model_facts
from inference.formats.sherpa_onnx.framing import Framing
from inference.voice import Voice
from utils.model_folder import BaseModelNote, read_card

pytest.importorskip("sherpa_onnx", reason="needs requirements-dev.txt")

SHERPA_1 = ROOT / ".venv/sherpa-onnx-1"
TEXT = "Well, harbour lights burn."  # whose words sound alone as they do together
QUIET = {"noise": 0, "duration_noise": 0}


@pytest.fixture(scope="module", autouse=True)
def _few_words():
    with pytest.MonkeyPatch.context() as patch:
        words = re.findall(r"\w+", TEXT.lower())
        patch.setattr("inference.formats.sherpa_onnx.lexicon.word_list", lambda _: words)
        patch.setattr("inference.formats.sherpa_onnx.lexicon._COMMON_WORDS", 0)
        yield


@pytest.fixture(scope="module", params=["trained", "quick_voice"])
def model(request):
    return request.getfixturevalue(request.param)


def spoken_by_sherpa(folder, version, text, speaker_id=0):
    """Runs the card's own example, in a process of its own, since a fault would end it."""
    if version == 1 and not SHERPA_1.is_dir():
        pytest.skip("needs sherpa-onnx 1, which `make test` installs")
    card = (folder / "MODEL_CARD.md").read_text(encoding="utf-8")
    code = re.search(r"```python\n(.*?)```", card, re.DOTALL)[1]
    code = code.replace('"Hello there.", sid=0', f"{text!r}, sid={speaker_id}")
    code = code.replace('tokens="', 'noise_scale=0, noise_scale_w=0, tokens="')
    code += "import numpy; numpy.save('audio.npy', audio.samples)"
    run("-c", code, cwd=folder, PYTHONPATH=str(SHERPA_1) if version == 1 else None)
    return np.load(folder / "audio.npy")


def assert_alike(audio, expected):
    """A quick voice's breath is noise, so the samples differ, and their spectra do not."""
    assert len(audio) == len(expected)
    window = torch.hann_window(2048)
    first, second = (
        torch.stft(torch.as_tensor(samples).float(), 2048, window=window, return_complex=True).abs()
        for samples in (audio, expected)
    )
    assert (first - second).norm() < 0.05 * second.norm()


def test_both_versions_of_sherpa_onnx_speak_each_speaker_as_we_do(model, tmp_path):
    succeeds(call(export.main, model, "--format=sherpa-onnx", "-o", tmp_path))
    voice = Voice.load(model)
    for version, speaker_id, speaker in [(1, 0, "bob"), (2, 1, "ann")]:
        audio = spoken_by_sherpa(tmp_path, version, TEXT, speaker_id)
        assert_alike(audio, voice.speak(TEXT, speaker, **QUIET))


def test_sherpa_onnx_reads_letters_at_the_models_own_speed(tmp_path):
    write_transformers(tmp_path / "mms")
    config = json.loads((tmp_path / "mms/config.json").read_text())
    (tmp_path / "mms/config.json").write_text(json.dumps(config | {"speaking_rate": 4}))
    succeeds(call(export.main, tmp_path / "mms", "--format=sherpa-onnx", "-o", tmp_path / "out"))
    expected = Voice.load(tmp_path / "mms").speak("A Kite Bär", **QUIET)
    for version in (1, 2):
        assert_same_audio(
            expected, spoken_by_sherpa(tmp_path / "out", version, "A $Kite BÄr"), 1e-3
        )


@given(st.lists(st.sampled_from(["ab", "c", "ab,", "c?"]), max_size=5))
def test_every_framing_of_sherpa_onnx_becomes_ours(words):
    table = SymbolTable(PIPER_SYMBOLS)
    ids = {symbol: index for index, symbol in enumerate(PIPER_SYMBOLS)}
    sentence = " ".join(words)
    expected = table.encode(sentence)
    from_lexicon = [ids[symbol] for symbol in re.sub(r"([,?]) ?", r" \1", sentence) + " "]
    for given_ids in (expected, [expected[0], *expected[2:]], from_lexicon):
        tokens, lengths = Framing(ids, None)(
            torch.tensor([given_ids]), torch.tensor([len(given_ids)])
        )
        assert (tokens[0].tolist(), lengths.item()) == (expected, len(expected))


def test_a_folder_with_the_users_files_is_refused(trained, tmp_path):
    for name, message in [("tokens.txt", "did not write"), ("espeak-ng-data/phontab", "phontab")]:
        file = tmp_path / Path(name).name / name
        file.parent.mkdir(parents=True)
        file.write_text("mine")
        out = tmp_path / Path(name).name
        assert message in fails(call(export.main, trained, "--format=sherpa-onnx", "-o", out))
        assert [path for path in out.rglob("*") if path.is_file()] == [file]


def test_wyoming_piper_lists_one_exported_speaker_under_its_language_and_speaks(model, tmp_path):
    from wyoming.event import read_event, write_event
    from wyoming.info import Describe, Info
    from wyoming.tts import Synthesize

    file = tmp_path / "mine.onnx"
    succeeds(call(export.main, model, "--format=piper", "--speaker=ann", "-o", file))
    assert Voice.load(file).card.speakers == ["ann"]
    assert "Base voice: none" in (tmp_path / "mine.onnx.md").read_text()
    assert not any(b'"bob"' in path.read_bytes() for path in tmp_path.iterdir())

    requests = io.BytesIO()
    write_event(Describe().event(), requests)
    write_event(Synthesize(TEXT).event(), requests)
    options = "--voice=mine", f"--data-dir={tmp_path}", "--noise-scale=0", "--noise-w-scale=0"
    command = [sys.executable, "-m", "wyoming_piper", *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        try:
            server.stdin.write(requests.getvalue())
            server.stdin.flush()
            info = Info.from_event(read_event(server.stdout))
            pcm = b""
            while (event := read_event(server.stdout)).type != "audio-stop":
                pcm += event.payload or b""
        finally:
            server.kill()
    assert [voice.languages for voice in info.tts[0].voices if voice.name == "mine"] == [["en_US"]]
    expected = Voice.load(model).speak(TEXT, "ann", **QUIET)
    assert_alike(np.frombuffer(pcm, "<i2") / 32767, expected / expected.abs().max())


def test_a_card_names_the_base_voice_and_its_licence(trained, corpus, tmp_path):
    assert "none that is published" in base_model_facts(read_card(trained / "model"))
    write_transformers(tmp_path / "mms")
    (tmp_path / "mms/MODEL_CARD").write_text("## Dataset\n\n* License: CC BY <4.0>\n")
    options = f"pretrained_model={tmp_path / 'mms'}", "max_steps=1", "validate_every=null"
    succeeds(train(corpus, tmp_path / "run", *options))
    text = export_card("mine", "", voice_facts(read_card(tmp_path / "run/model"), "en"), "")
    assert r"Base voice: mms (licence: CC BY \<4.0>)" in text


def test_a_licence_comes_from_the_hub_or_the_card_says_where_to_look(
    trained, tmp_path, monkeypatch
):
    def facts(name):
        changes = {"base_models": [BaseModelNote(source=name)]}
        return base_model_facts(read_card(trained / "model").model_copy(update=changes))

    with serving(monkeypatch, tmp_path) as hub:
        hub.private = False
        hub.files["de/de_DE/eva_k/x_low/MODEL_CARD"] = b"# Card\n\n* License: CC0\n"
        assert "licence: CC0" in facts("de_DE-eva_k-x_low.onnx")
        page = "https://huggingface.co/rhasspy/piper-voices/blob/main/de/de_DE/a/low/MODEL_CARD"
        assert f"could not be fetched, so see {page}" in facts("de_DE-a-low.onnx")
