import io
import json
import shutil
from itertools import pairwise

import av
import numpy as np
import pyloudnorm
import pysubs2
import pytest
import soundfile
from click.testing import CliRunner
from support import call, fails, succeeds, train
from tone_voices import RATE, SAMPLES_PER_CHARACTER, pitch_of, tone_voice

import synthesize
from inference.loudness import USUAL_LOUDNESS
from inference.speaking.encoding import FORMATS, Encoder
from utils.model_folder import read_card

BOOK = "# The first day\n\nIt cost $5 on Jan. 5th. Nobody\nminded at all.\n\nThat was the end.\n"
SENTENCES = [
    "The first day",
    "It cost $5 on Jan. 5th.",
    "Nobody minded at all.",
    "That was the end.",
]


@pytest.fixture
def voice(trained, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "book.md").write_text(BOOK)
    return tone_voice(trained, monkeypatch)


def decoded(file):
    with av.open(file) as container:
        stream = container.streams.audio[0]
        frames = [frame.to_ndarray()[0] for frame in container.decode(stream)]
        audio = np.concatenate(frames)
        return audio / (32768 if audio.dtype == np.int16 else 1), stream.rate, stream.codec.name


def loudness(audio, rate=RATE):
    return pyloudnorm.Meter(rate).integrated_loudness(audio)


def speak(model, text, *options):
    succeeds(call(synthesize.main, model, "--text", text, "-o", "out.wav", *options))
    return soundfile.read("out.wav")[0]


@pytest.mark.parametrize("suffix", ["srt", "vtt"])
def test_subtitles_time_each_sentence_and_all_are_equally_loud(voice, trained, suffix):
    options = "--text-file=book.md", "-o", "book.wav", f"--subtitles=book.{suffix}"
    succeeds(call(synthesize.main, trained, *options))
    audio, _ = soundfile.read("book.wav")
    cues = pysubs2.load(f"book.{suffix}")
    assert [cue.plaintext for cue in cues] == voice.spoken == SENTENCES
    pauses = [after.start - before.end for before, after in pairwise(cues)]
    assert pauses == pytest.approx([1200, 200, 700], abs=1)
    for cue in cues:
        sentence = audio[cue.start * RATE // 1000 : cue.end * RATE // 1000]
        assert len(sentence) == pytest.approx(SAMPLES_PER_CHARACTER * len(cue.text), abs=30)
        assert loudness(sentence) == pytest.approx(USUAL_LOUDNESS, abs=0.5)


def test_text_stays_text_in_subtitles_and_long_cues_are_divided(voice, trained):
    long_sentence = "This goes on" + ", and on" * 30 + "."
    speak(trained, f"Use <i>tags</i> --> now. {long_sentence}", "--subtitles=out.srt")
    first, *rest = pysubs2.load("out.srt")
    assert first.plaintext.replace("\u2060", "") == "Use <i>tags</i> --> now."
    assert " ".join(cue.plaintext for cue in rest).split() == long_sentence.split()
    assert max(len(cue.plaintext) for cue in rest) < 100


@pytest.mark.parametrize(
    ("suffix", "codec"),
    {"flac": "flac", "mp3": "mp3float", "opus": "opus", "m4a": "aac", "ogg": "vorbis"}.items(),
)
def test_every_format_holds_the_whole_book(voice, trained, suffix, codec):
    succeeds(call(synthesize.main, trained, "--text-file=book.md", "-o", f"book.{suffix}"))
    audio, rate, found_codec = decoded(f"book.{suffix}")
    seconds = len("".join(SENTENCES)) * SAMPLES_PER_CHARACTER / RATE + 2.1
    assert (found_codec, len(audio) / rate) == (codec, pytest.approx(seconds, abs=0.06))
    assert loudness(audio, rate) == pytest.approx(USUAL_LOUDNESS, abs=1.5)


def test_standard_input_goes_to_standard_output_and_messages_do_not(voice, trained):
    expected = speak(trained, BOOK)
    for audio_format in ("wav", "pcm"):
        arguments = [str(trained), "-o", "-", f"--format={audio_format}"]
        result = CliRunner().invoke(synthesize.main, arguments, input=BOOK.encode("utf-16"))
        assert "Using step" in result.stderr
        audio = np.frombuffer(result.stdout_bytes[44 * (audio_format == "wav") :], "<i2") / 32768
        np.testing.assert_allclose(audio, expected, atol=1e-4)
        if audio_format == "wav":
            assert soundfile.info(io.BytesIO(result.stdout_bytes)).frames == len(expected)


@pytest.mark.parametrize("audio_format", FORMATS)
def test_a_reader_that_leaves_is_one_plain_error(audio_format, capfd):
    class ClosedPipe(io.BytesIO):
        def write(self, _):
            raise BrokenPipeError

    with pytest.raises(BrokenPipeError), Encoder(ClosedPipe(), audio_format, RATE) as encoder:
        encoder.write(np.zeros(RATE))
    assert capfd.readouterr().err == ""


def test_ssml_sets_pauses_speakers_rate_pitch_and_volume(voice, trained):
    def ssml(body, *options):
        return speak(trained, f"<speak>{body}</speak>", "--speaker=bob", *options)

    text = "This is a sentence of some length."
    plain = ssml(text)
    assert len(ssml(f'{text}<break time="1.5s"/>{text}')) == 2 * len(plain) + 1.5 * RATE
    assert len(ssml(f'<prosody rate="200%">{text}</prosody>', "--speed=2")) == len(plain) / 4
    assert pitch_of(ssml(f'<voice name="ann">{text}</voice>')) == pytest.approx(400, abs=2)
    quieter = ssml(f'<prosody volume="-6dB">{text}</prosody>')
    assert loudness(quieter) == pytest.approx(loudness(plain) - 6, abs=0.1)
    higher = ssml(f'<prosody pitch="+20%">{text}</prosody>')
    assert (pitch_of(higher), len(higher)) == pytest.approx((240, len(plain)), abs=2)
    voice.spoken.clear()
    within_a_sentence = ssml("Is it <emphasis>now</emphasis>?")
    assert voice.spoken == ["Is it", "now?"]
    assert len(within_a_sentence) == round(SAMPLES_PER_CHARACTER * (5 + 4 / 0.9))


def test_a_book_is_refused_before_any_of_it_is_spoken(voice, trained, tmp_path):
    (tmp_path / "book.md").write_text(f"{BOOK}\nIn 東京.\n\nAnd 大阪.\n", encoding="utf-8")
    error = fails(call(synthesize.main, trained, "--text-file=book.md", "-o", "book.mp3"))
    assert "book.md, line 8: The model's language, en-us, cannot read '東京'" in error
    assert "book.md, line 10" in error
    assert not voice.spoken
    assert [path.name for path in tmp_path.iterdir()] == ["book.md"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--text-file=book.md", "-o", "book.mp4"], "end the name in one of"),
        (["--text-file=book.md", "-o", "lines", "--subtitles=a.srt"], "needs one audio file"),
        (["--text-file=book.md", "-o", "a.wav", "--subtitles=book.md"], ".srt or .vtt"),
        (["--text-file=a.srt", "-o", "a.wav", "--subtitles=a.srt"], "would replace the input"),
        (["--text-file=book.pdf", "-o", "a.wav"], "save it as plain text"),
        (["--text-file=book.md", "--text-format=epub", "-o", "lines"], "name an audio file"),
        (["--text=Hi.", "-o", "a.wav", "--format=mp3"], "is for -o -"),
        (["--text=Hi.", "-o", "a.wav", "--loudness=3"], "--loudness must be a number between"),
        (["--text=Hi.", "-o", "a.wav", "--speed=nan"], "--speed must be a number"),
        (['--text=<speak><voice name="eve">Hi.</voice></speak>', "-o", "a.wav"], "speaker 'eve'"),
        (["--text=Hi."], "with -o"),
    ],
)
def test_mistakes_are_named(voice, trained, tmp_path, options, message):
    (tmp_path / "a.srt").write_text("Mine.")
    result = call(synthesize.main, trained, *options)
    assert result.exit_code
    assert message in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.srt", "book.md"]


def test_a_model_keeps_its_reading_and_a_new_run_takes_the_newest(trained, corpus, tmp_path):
    def printed(model, *options):
        result = call(synthesize.main, model, "--text=It is $5. Yes.", "--print=words", *options)
        succeeds(result)
        return result.stdout.splitlines()

    earlier = shutil.copytree(trained / "model", tmp_path / "earlier")
    card = json.loads((earlier / "config.json").read_text(encoding="utf-8"))
    del card["text"]["reading"]
    (earlier / "config.json").write_text(json.dumps(card))
    assert printed(trained) == printed(earlier, "--reading=1") == ["It is five dollars.", "Yes."]
    assert printed(earlier) == ["It is $5.", "Yes."]
    assert printed(earlier, "--print=phonemes")[0] == "ɪɾ ɪz dˈɑːlɚ fˈaɪv."

    options = f"pretrained_model={earlier}", "max_steps=1", "validate_every=null"
    succeeds(train(corpus, tmp_path / "run", *options))
    assert read_card(tmp_path / "run/model").text.reading == 1
