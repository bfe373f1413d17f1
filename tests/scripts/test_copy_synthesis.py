"""synthesize.py and score.py with vocoders."""

import json
import re
import shutil

import numpy as np
import pystoi
import pytest
import soundfile
import soxr
import torch
from stand_ins import write_model
from support import RATE, call, fails, run, succeeds, train
from vocoders import card_of, sentence, untrained, write_audio

import score
import synthesize
from inference.scoring.judges.copies import stoi
from inference.vocoder import Vocoder
from utils.settings import USUAL_MELS
from utils.spectrograms import Spectrograms


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A folder with a recording, and untrained vocoders called `vocos` and `wavegrad`."""
    write_audio(tmp_path / "audio/in.wav", sentence())
    recipes = {
        "vocos": ["vocoder_vocos_small"],
        "wavegrad": ["vocoder_wavegrad", "model.wavegrad.envelope=false"],
    }
    for name, recipe in recipes.items():
        write_model(tmp_path / name, card_of(*recipe), untrained(*recipe).model)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def synthesized(*arguments):
    """The audio that synthesize.py writes, and what it prints."""
    output = succeeds(call(synthesize.main, *arguments, "-o", "out.wav"))
    return soundfile.read("out.wav", dtype="float32")[0], output


def test_a_long_file_is_copied_sample_for_sample(folder):
    path = write_audio(folder / "long.flac", np.resize(sentence(), 31 * RATE + 5))
    run("synthesize.py", folder / "vocos", "--audio", path, "-o", folder / "out.wav")
    audio = torch.from_numpy(soundfile.read(path, dtype="float32")[0])
    expected = Vocoder.load("vocos").copy(audio)
    np.testing.assert_allclose(soundfile.read("out.wav")[0], expected, atol=1e-4)
    assert len(expected) == len(audio)


def test_other_rates_and_stereo_keep_their_timing(folder):
    stereo = soxr.resample(sentence().numpy(), RATE, 48000)[:, None] * [1, 0.5]
    path = write_audio(folder / "stereo.wav", stereo, 48000)
    audio, _ = synthesized("griffin-lim", "--audio", path)
    assert len(audio) == len(sentence())
    assert stoi(sentence().numpy(), audio, RATE) > 0.9


def test_a_mel_file_is_voiced_unless_its_model_defines_mels_otherwise(folder, trained):
    mel = Spectrograms(USUAL_MELS).mel(sentence()[None, None])[0]
    np.save("mel.npy", mel)
    audio, _ = synthesized("vocos", "--mel=mel.npy")
    np.testing.assert_allclose(audio, Vocoder.load("vocos").vocode(mel), atol=1e-4)
    shutil.copy(trained / "model/config.json", folder)
    result = call(synthesize.main, "vocos", "--mel=mel.npy", "-o", "other.wav")
    assert "define their mels differently" in result.output


def test_a_models_mels_go_through_griffin_lim_or_a_vocoder_that_suits_them(folder, trained, corpus):
    audio, output = synthesized(trained, "--audio=audio/in.wav")
    assert "this uses Griffin-Lim" in output
    assert stoi(sentence().numpy(), audio, RATE) > 0.9
    options = "--audio=audio/in.wav", "--vocoder=vocos"
    error = fails(call(synthesize.main, trained, *options, "-o", "x.wav"))
    assert f"{trained} and vocos define their mels differently: audio.f_max" in error
    mels = "audio={f_max: 8000, mel_convention: hifigan}"
    succeeds(train(corpus, folder / "suits", mels, "max_steps=1"))
    paired, _ = synthesized("suits", *options)
    assert (paired == synthesized("vocos", "--audio=audio/in.wav")[0]).all()


def test_wavegrad_follows_its_seed_and_the_schedule(folder):
    options = "wavegrad", "--audio=audio/in.wav", "--seed=1"
    assert (synthesized(*options)[0] == synthesized(*options)[0]).all()
    # Untrained, it removes no noise, so the output is as loud as the schedule's noise.
    assert synthesized(*options, "--schedule=1e-4")[0].std() == pytest.approx(0.01, rel=0.02)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("vocos --text=Hello", "It copies audio"),
        ("vocos --text=Hello --audio=audio/in.wav", "Give either"),
        ("vocos --text=Hello --vocoder=vocos", "--vocoder has no use with VITS"),
        ("vocos --audio=audio/in.wav --speed=2", "--speed is for speaking a text"),
        ("vocos --audio=audio/in.wav --vocoder=vocos", "is a vocoder itself"),
        ("vocos --audio=audio/in.wav --schedule=0.1", "is for WaveGrad"),
        ("wavegrad --audio=audio/in.wav --schedule=0.1,2", "between 0 and 1"),
        ("vocos --audio=vocos/config.json", "config.json is damaged, or is no recording"),
        ("vocos --audio=cut.wav", "cut.wav is cut short"),
        ("vocos --audio=empty.wav", "empty.wav holds no samples"),
        ("vocos --audio=nan.wav", "nan.wav has samples that are not numbers"),
        ("vocos --audio=audio/in.wav -o audio/in.wav", "would replace the input"),
    ],
)
def test_mistakes_are_named_and_write_nothing(folder, arguments, expected):
    (folder / "cut.wav").write_bytes((folder / "audio/in.wav").read_bytes()[:30_000])
    write_audio(folder / "empty.wav", np.zeros(0))
    soundfile.write("nan.wav", np.full(999, np.nan), RATE, "FLOAT")
    result = call(synthesize.main, "-o", "out.wav", *arguments.split())
    assert result.exit_code
    assert expected in result.output
    assert not list(folder.glob("*out.wav*"))


def test_a_vocoder_is_scored_on_bare_audio_beside_griffin_lim(folder):
    output = succeeds(call(score.main, "vocos", "audio", "--json=s.json", "--page=s.html"))
    assert re.search("STOI +PESQ +Mel distance +Distill-MOS +Enjoyment +Real-time factor", output)
    vocos, griffin_lim = json.loads((folder / "s.json").read_text())["models"]
    recording, _ = soundfile.read("audio/in.wav")
    copied, _ = synthesized("vocos", "--audio=audio/in.wav")
    assert vocos["stoi"] == pytest.approx(pystoi.stoi(recording, copied, RATE), abs=1e-3)
    assert griffin_lim["name"] == "Griffin-Lim"
    assert griffin_lim["stoi"] > vocos["stoi"]
    assert vocos["real_time_factor"] > 0
    assert (folder / "s.html").read_text().count("<audio") == 3


def test_the_schedule_search_runs_on_the_stored_weights(folder):
    options = "audio", "--search-schedule=2", "--only=mel_distance", "--json=s.json"
    output = succeeds(call(score.main, "wavegrad", *options))
    stock, searched, _ = json.loads((folder / "s.json").read_text())["models"]
    assert searched["mel_distance"] < stock["mel_distance"]
    model = untrained("vocoder_wavegrad").model
    torch.nn.init.constant_(model.output.weight, 3)
    write_model(folder / "wavegrad", card_of("vocoder_wavegrad"), model)
    distances = re.search("Spectral distance: .*", output)[0]
    assert distances not in succeeds(call(score.main, "wavegrad", *options))
    schedule = re.search(r"--schedule \S+", output)[0]
    synthesized("wavegrad", "--audio=audio/in.wav", *schedule.split())


def test_scores_that_do_not_apply_are_refused(folder, trained, corpus):
    for arguments, expected in [
        (["vocos", corpus, "--only=word_error"], "is for voices"),
        ([trained, corpus, "--only=stoi"], "is for vocoders"),
        (["vocos", trained, corpus], "not a vocoder"),
        (["vocos", corpus, "--search-schedule=2"], "is for WaveGrad"),
    ]:
        assert expected in call(score.main, *arguments).output
    assert "stoi is for vocoders" in train(corpus, folder / "run", "best_by=stoi").output
