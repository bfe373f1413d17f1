import base64
import io
import pickle
import re

import numpy as np
import pytest
import soundfile
import torch
from support import call, succeeds

import synthesize
import voxloop

TEXT = "It costs $5. Who is it?"


@pytest.fixture(scope="module")
def voice(trained):
    return voxloop.load_voice(trained)


@pytest.mark.parametrize("kind", ["trained", "quick_voice", "acoustic"])
def test_every_kind_speaks_as_the_command_does_and_prints_nothing(kind, request, tmp_path, capsys):
    model = request.getfixturevalue(kind)
    options = "--speaker=ann", "--speed=1.2", "--seed=3"
    succeeds(call(synthesize.main, model, "--text", TEXT, "-o", tmp_path / "out.wav", *options))
    capsys.readouterr()
    voice = voxloop.load_voice(model)
    before = torch.get_rng_state()
    audio = voice.speak(TEXT, "ann", speed=1.2, seed=3)
    assert torch.equal(torch.get_rng_state(), before)
    assert capsys.readouterr() == ("", "")
    expected, rate = soundfile.read(tmp_path / "out.wav")
    assert voice.sample_rate == audio.sample_rate == rate
    np.testing.assert_allclose(np.asarray(audio), expected, atol=1e-4)


def test_a_stream_speaks_each_sentence_only_when_asked(voice, monkeypatch):
    quiet = {"noise": 0, "duration_noise": 0}
    first, second = voice.stream(TEXT, **quiet)
    np.testing.assert_array_equal(np.concatenate([first, second]), voice.speak(TEXT, **quiet))
    stream = voice.stream(TEXT)
    next(stream)
    monkeypatch.delattr("models.vits.model.Vits.synthesize")
    with pytest.raises(AttributeError):
        next(stream)


def test_audio_is_an_array_that_a_notebook_plays(voice):
    audio = voice.speak("Hello.")
    player = re.fullmatch(
        r'<audio controls src="data:audio/wav;base64,(.*)"></audio>', audio._repr_html_()
    )
    played, rate = soundfile.read(io.BytesIO(base64.b64decode(player[1])))
    np.testing.assert_allclose(played, audio, atol=1e-4)
    assert (audio[:100] / 2).sample_rate == pickle.loads(pickle.dumps(audio)).sample_rate == rate
    assert type(np.abs(audio).max()) is np.float32
    assert audio.seconds == len(played) / rate


def test_words_follow_the_format_and_the_dictionary(trained):
    voice = voxloop.load_voice(trained, dictionary={"SQL": "sequel"})
    assert voice.words("# Part 2\nUse [SQL](a.md).", text_format="markdown") == [
        "Part two",
        "Use Sequel.",
    ]
    with pytest.warns(UserWarning, match="1 block of code"):
        voice.words("Yes.\n```\nno()\n```", text_format="markdown")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("…", {}, "nothing to pronounce"),
        ("Hi.", {"speaker": "anne"}, "Did you mean 'ann'"),
        ("Hi.", {"speed": 0}, "speed must be a number between 0.1 and 10"),
        ("Hi.", {"sped": 2}, "Did you mean 'speed'"),
        ("Hi.", {"pitch": 2}, "pitch is for acoustic models"),
        ("Hi.", {"text_format": "md"}, "'md' is no format"),
    ],
)
def test_mistakes_are_voxloop_errors_before_any_audio(voice, text, options, message):
    with pytest.raises(voxloop.VoxloopError, match=message):
        voice.stream(text, **options)


@pytest.mark.usefixtures("speech")
def test_a_piper_voices_name_is_a_model_that_a_recogniser_understands():
    from inference.recognition import Recogniser

    audio = voxloop.load_voice("en_US-john-medium").speak("It cost $18.75 in 1547.", seed=0)
    heard = Recogniser("facebook/wav2vec2-base-960h", "en")(np.asarray(audio), audio.sample_rate)
    assert re.search(r"eighteen dollars \w+ seventy five cents in fifteen forty", heard.lower())
