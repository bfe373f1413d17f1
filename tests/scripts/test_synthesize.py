import shutil

import numpy as np
import onnx
import pytest
import soundfile
import torch
from support import call, fails, succeeds

import export
import synthesize
from inference.speaking.audio_output import write_audio
from inference.voice import MAX_SENTENCE_SYMBOLS, Voice

QUIET = ("--noise=0", "--duration-noise=0")


@pytest.fixture
def speak(trained, tmp_path):
    def speak(text, *options, model=trained):
        succeeds(call(synthesize.main, model, "--text", text, "-o", tmp_path / "out.wav", *options))
        audio, rate = soundfile.read(tmp_path / "out.wav")
        assert rate == 22050
        return audio

    return speak


def test_the_seed_the_noise_and_the_speaker_decide_the_sound(speak):
    first = speak("Hello there.", "--seed=1")
    assert np.array_equal(first, speak("Hello there.", "--seed=1"))
    assert not np.array_equal(first, speak("Hello there.", "--seed=2"))
    assert not np.array_equal(first, speak("Hello there.", "--seed=1", "--speaker=ann"))
    assert np.array_equal(speak("Hello.", "--seed=1", *QUIET), speak("Hello.", "--seed=2", *QUIET))


def test_speed_scales_the_length(speak):
    slow, slower = (len(speak("Hello there.", f"--speed={speed}", *QUIET)) for speed in (0.2, 0.1))
    assert slower / slow == pytest.approx(2, abs=0.25)


def test_sentences_are_spoken_apart_with_a_pause(speak):
    parts = [speak(sentence, *QUIET) for sentence in ("Hello there.", "Who is it?")]
    whole = speak("Hello there. Who is it?", "--pause=0.1", *QUIET)
    assert np.array_equal(whole, np.r_[parts[0], np.zeros(2205), parts[1]])


@pytest.mark.parametrize("as_piper_file", [False, True])
def test_a_long_text_sounds_in_onnx_runtime_as_in_pytorch(
    trained, tmp_path, monkeypatch, as_piper_file
):
    model = tmp_path / "voice.onnx" if as_piper_file else trained
    if as_piper_file:
        succeeds(call(export.main, trained, "--format=piper", "-o", model))
        graph = onnx.load(model)  # only its weights may count: this graph cannot even be run
        graph.graph.node[-1].op_type = "Unknown"
        onnx.save(graph, model)
    lines = ["Hello there. Who is it?", "…", *(f"Number {number}." for number in range(12))]
    (tmp_path / "lines.txt").write_text("\n".join(lines), encoding="utf-8")

    def spoken(out, *options):
        options = *QUIET, "--loudness=off", "--speaker=bob", "--speed=0.7", "--pause=0.1", *options
        text = "--text-file", tmp_path / "lines.txt"
        result = call(synthesize.main, model, *text, "-o", tmp_path / out, *options)
        assert "line 2: There is nothing to pronounce" in result.stderr
        return {path.name: soundfile.read(path)[0] for path in (tmp_path / out).glob("*.wav")}

    monkeypatch.setattr("inference.speaking.engines._MIN_CHARACTERS", {"vits": 50})
    in_pytorch = spoken("in_pytorch", "--seed=1")
    monkeypatch.delattr(Voice, "raw_audio")  # so that PyTorch cannot be the one that speaks
    in_onnx = spoken("in_onnx")
    assert len(in_onnx) == len(in_pytorch) == 13
    for name, audio in in_pytorch.items():
        np.testing.assert_allclose(in_onnx[name], audio, atol=2e-4)


def test_an_endless_sentence_is_divided_between_words_and_loses_none(trained):
    voice = Voice.load(trained)
    pieces = [
        "".join(voice.card.symbols[token] for token in ids[2:-1:2])
        for ids in voice.sentences("word " * 900)
    ]
    assert max(map(len, pieces)) <= MAX_SENTENCE_SYMBOLS
    assert [word for piece in pieces for word in piece.split()] == ["wˈɜːd"] * 900


def test_every_kind_of_model_path_speaks_alike(speak, trained):
    places = ["", "model", "checkpoints/step_6", "model/model.safetensors"]
    first, *others = (speak("Hi.", *QUIET, model=trained / place) for place in places)
    assert all(np.array_equal(first, other) for other in others)


def test_a_text_file_gives_numbered_files_and_names_the_lines_that_fail(trained, tmp_path):
    (tmp_path / "lines.txt").write_bytes("One.\r\n\r\n...\r\nCafé two.\r\n".encode("utf-16"))
    options = "--text-file", tmp_path / "lines.txt", "--out", tmp_path / "out"
    error = fails(call(synthesize.main, trained, *options))
    assert sorted(path.name for path in (tmp_path / "out").glob("0*")) == ["0001.wav", "0003.wav"]
    assert "lines.txt, line 3: There is nothing to pronounce" in error


def speak_lines(model, folder, *lines):
    text_file = folder.with_suffix(".txt")
    text_file.write_text("\n".join(lines))
    return call(synthesize.main, model, "--text-file", text_file, "--out", folder)


def test_a_folder_loses_the_earlier_files_and_keeps_the_users(trained, tmp_path):
    out = tmp_path / "out"
    succeeds(speak_lines(trained, out, "One.", "Two.", "Three.", "Four."))
    (out / "0004.wav").write_text("edited")
    (out / "0009.wav").write_text("recorded")
    fails(speak_lines(trained, out, "...", "..."))
    assert len(list(out.glob("*.wav"))) == 5

    fails(speak_lines(trained, out, "One.", "..."))
    assert sorted(path.name for path in out.glob("*.wav")) == ["0001.wav", "0004.wav", "0009.wav"]
    error = fails(speak_lines(trained, out, *["Yes."] * 9))
    assert "edited since: 0004.wav, 0009.wav" in error
    assert (out / "0004.wav").read_text() == "edited"


def test_the_output_never_replaces_the_reference(trained, tmp_path):
    out = tmp_path / "out"
    succeeds(speak_lines(trained, out, "One.", "Two."))
    (tmp_path / "link.wav").symlink_to(out / "0002.wav")
    reference = "--reference", tmp_path / "link.wav"
    for text, target in ("--text=Hi.", out / "0002.wav"), (f"--text-file={out}.txt", out):
        error = fails(call(synthesize.main, trained, text, *reference, "-o", target))
        assert "would replace the input" in error


def test_words_that_the_language_cannot_read_are_refused_until_respelt(trained, tmp_path):
    options = "--text=We met in 東京.", "-o", tmp_path / "out.wav"
    assert "cannot read '東京'" in fails(call(synthesize.main, trained, *options))
    assert not (tmp_path / "out.wav").exists()
    (tmp_path / "words.txt").write_text("東京|Tokyo\n", encoding="utf-8")
    succeeds(call(synthesize.main, trained, *options, "--dictionary", tmp_path / "words.txt"))


def test_a_minute_in_one_piece_becomes_an_ogg_file(tmp_path):
    tone = 0.1 * torch.sin(torch.arange(60 * 44100) / 20)
    assert write_audio(tmp_path / "long.ogg", [tone], 44100) == 60
    assert soundfile.info(tmp_path / "long.ogg").frames == len(tone)


def overwriting(name, text):
    return lambda model: (model / name).write_text(text)


@pytest.mark.parametrize(
    ("damage", "options", "expected"),
    [
        (None, ["--speaker=anne"], "Did you mean 'ann'?"),
        (None, ["-o", "out.txt"], "end the name in one of .wav"),
        (shutil.rmtree, [], "does not exist"),
        (overwriting("model.safetensors", "x"), [], "model.safetensors is missing or damaged"),
        (overwriting("config.json", "{"), [], "config.json, line 1"),
        (overwriting("config.json", '{"format_version": 99}'), [], "Update voxloop"),
    ],
)
def test_mistakes_are_named_and_an_earlier_file_is_kept(
    trained, tmp_path, damage, options, expected
):
    model = shutil.copytree(trained / "model", tmp_path / "model")
    if damage:
        damage(model)
    (tmp_path / "out.wav").write_text("earlier")
    result = call(synthesize.main, model, "--text=Hi.", "-o", tmp_path / "out.wav", *options)
    assert expected in fails(result)
    assert (tmp_path / "out.wav").read_text() == "earlier"
