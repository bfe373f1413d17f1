"""Models whose networks a training script changed."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from stand_ins import write_model
from support import ROOT, call, recipe_arguments, succeeds
from vocoders import card_of, untrained

import align
import export
import score
import synthesize
from inference.acoustic.voice import AcousticVoice
from inference.aligning import Aligner
from inference.vocoder import Vocoder
from inference.voice import Voice
from utils.errors import UserError
from utils.model_folder import WEIGHTS, read_card, read_tensors

# The edit adds a weight, `gain`, by which the part scales its output.
SCRIPT = """
from pathlib import Path

import torch

Path("ran").touch()


def edit_network(network, card):
    part = network{part}
    network.gain = torch.nn.Parameter(torch.ones(()))
    part.register_forward_hook(lambda _, inputs, output: network.gain * output)


if __name__ == "__main__":
    raise SystemExit("It trained.")
"""
QUIET = ("--noise=0", "--duration-noise=0")


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT)  # so that what --edits adds to the path is undone


def write_edited(name, stock_folder, part, gain=0.5):
    """Writes the model folder `name`, and the script `train_<name>.py` that its card names."""
    script = Path(f"train_{name}.py")
    script.write_text(SCRIPT.format(part=part))
    card = read_card(stock_folder).model_copy(update={"edited_by": f"{script}:edit_network"})
    weights = read_tensors(stock_folder / WEIGHTS) | {"gain": torch.tensor(gain)}
    write_model(Path(name), card, weights)


@pytest.fixture
def voice(trained):
    write_edited("voice", trained / "model", ".decoder")


@pytest.fixture
def vocoder(acoustic):
    card = card_of("vocoder_vocos_small")
    card = card.model_copy(update={"audio": read_card(acoustic / "model").audio})
    write_model(Path("stock_vocoder"), card, untrained("vocoder_vocos_small").model)
    write_edited("vocoder", Path("stock_vocoder"), "")


def edit_in(script):
    return runpy.run_path(script)["edit_network"]


def synthesized(*arguments):
    succeeds(call(synthesize.main, *arguments, "-o", "out.wav"))
    return soundfile.read("out.wav")[0]


def refusal(script, *arguments):
    result = call(script.main, *arguments)
    assert result.exit_code
    return result.output


def assert_half_as_loud(audio, stock_audio):
    assert abs(stock_audio).max() > 1e-3
    np.testing.assert_allclose(audio, stock_audio / 2, atol=1e-4)


def test_an_edited_voice_speaks_and_is_scored(voice, trained, corpus, monkeypatch):
    stock_audio = synthesized(trained, "--text=Hello.", *QUIET, "--loudness=off")
    loaded = Voice.load("voice", edit=edit_in("train_voice.py"))
    assert_half_as_loud(
        loaded.speak("Hello.", noise=0, duration_noise=0, loudness=None), stock_audio
    )

    shutil.move("train_voice.py", "renamed.py")
    monkeypatch.setattr("inference.speaking.engines._MIN_CHARACTERS", {"vits": 1})
    # It would rebuild the stock network.
    monkeypatch.delattr("inference.speaking.onnx_engine.OnnxEngine")
    audio = synthesized("voice", "--text=Hello.", *QUIET, "--loudness=off", "--edits=renamed.py")
    assert_half_as_loud(audio, stock_audio)
    options = "--only=real_time_factor", "--clips=1", "--edits=renamed.py"
    succeeds(call(score.main, trained, "voice", corpus, *options))


def test_a_model_and_its_vocoder_each_take_their_own_script(vocoder, acoustic, corpus):
    write_edited("mels", acoustic / "model", ".postnet", gain=1.0)
    text = "--text=Hello.", "--seed=1", "--loudness=off"
    stock_audio = synthesized(acoustic, *text, "--vocoder=stock_vocoder")
    edited = "--vocoder=vocoder", "--edits=train_vocoder.py"
    assert_half_as_loud(synthesized(acoustic, *text, *edited), stock_audio)
    assert "edited by train_mels.py" in refusal(synthesize, "mels", *text, *edited, "-o", "x.wav")
    assert_half_as_loud(synthesized("mels", *text, *edited, "--edits=train_mels.py"), stock_audio)
    succeeds(call(score.main, acoustic, corpus, *edited, "--only=real_time_factor", "--clips=1"))

    loaded_vocoder = Vocoder.load("vocoder", edit=edit_in("train_vocoder.py"))
    loaded = AcousticVoice.load("mels", vocoder=loaded_vocoder, edit=edit_in("train_mels.py"))
    torch.manual_seed(1)
    assert_half_as_loud(loaded.speak("Hello.", loudness=None), stock_audio)

    recording = f"--audio={corpus / 'wavs/clip0.wav'}"
    copy = synthesized("vocoder", recording, "--edits=train_vocoder.py")
    assert_half_as_loud(copy, synthesized("stock_vocoder", recording))


def test_an_edited_aligner_aligns(corpus):
    import train_aligner

    succeeds(call(train_aligner.main, *recipe_arguments("aligner", corpus, "run", "max_steps=1")))
    write_edited("aligner", Path("run/model"), "", gain=1.0)
    assert "--edits" in refusal(align, "aligner", corpus, "--out=grids")
    succeeds(call(align.main, "aligner", corpus, "--out=grids", "--edits=train_aligner.py"))
    assert Aligner.load("aligner", edit=edit_in("train_aligner.py")).model.gain == 1


def test_a_script_is_never_run_because_a_card_names_it(voice, vocoder, corpus):
    assert "--edits" in refusal(synthesize, "voice", "--text=Hi.", "-o", "out.wav")
    assert "--edits" in refusal(score, "voice", corpus, "--only=real_time_factor")
    assert "cannot be exported" in refusal(export, "voice", "--format=piper", "-o", "out.onnx")
    assert "cannot be exported" in refusal(export, "vocoder", "--format=onnx", "-o", "out.onnx")
    with pytest.raises(UserError, match="edit="):
        Voice.load("voice")
    assert not Path("ran").exists()


def test_mistakes_with_edits_are_named(voice, trained):
    Path("other.py").write_text("edit_network = None")
    for model, script, expected in [
        (trained, "train_voice.py", "leave --edits out"),
        ("voice", "other.py", "other.py has no function edit_network"),
        ("voice", "voice/config.json", "a .py file"),
    ]:
        output = refusal(synthesize, model, "--text=Hi.", "-o", "x.wav", "--edits", script)
        assert expected in output
    assert not Path("ran").exists()
    with pytest.raises(UserError, match="leave edit= out"):
        Voice.load(trained, edit=print)
