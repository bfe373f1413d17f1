"""What recorders do to audio, and the checks on decoded clips."""

import re

import numpy as np
import pytest
import soundfile
import soxr
from support import RATE, spoken, write_corpus

from data.audio import measurements
from data.audio.decoding import read_recording
from data.audio.streaming import checked_blocks
from data.clips import Clip
from data.demo import SENTENCES
from data.quality.checks import prepare_clips
from data.records import findings
from data.rows import kind_of
from data.text.front_ends import FrontEnd
from utils.errors import UserError
from utils.settings import CorpusSettings

TEXT = SENTENCES[0]
VOICE = spoken(TEXT)


def prepare(corpus, **settings):
    config = CorpusSettings.model_validate(settings)
    return prepare_clips([corpus], config, FrontEnd(config.text))


def outcome(
    folder, samples, rate=RATE, name="a.wav", text=TEXT, settings=None, damage=None, **format
):
    soundfile.write(folder / name, samples, rate, **format)
    if damage:
        (folder / name).write_bytes(damage((folder / name).read_bytes()))
    (folder / "metadata.csv").write_text(f"{name}|{text}", encoding="utf-8")
    (only,) = prepare(folder, **settings or {}).outcomes
    return only


def at(rate):
    return soxr.resample(VOICE, RATE, rate, "VHQ")


def streamed(wav, size=b"\xff" * 4):
    """The sizes that a recorder leaves in the header when it cannot go back to it."""
    data = wav.index(b"data") + 4
    return wav[:4] + size + wav[8:data] + size + wav[data + 4 :]


RECORDINGS = {
    "flac": ({"samples": VOICE, "name": "a.flac"}, 60),
    "ogg": ({"samples": VOICE, "name": "a.ogg"}, 12),
    "mp3": ({"samples": at(44100), "rate": 44100, "name": "a.mp3"}, 12),
    "8 bits": ({"samples": VOICE, "subtype": "PCM_U8"}, 15),
    "24 bits at 48 kHz": ({"samples": at(48000), "rate": 48000, "subtype": "PCM_24"}, 35),
    "floats at an odd rate": ({"samples": at(44101), "rate": 44101, "subtype": "FLOAT"}, 35),
    "stereo": ({"samples": np.c_[VOICE, VOICE]}, 60),
    "a dead channel": ({"samples": np.c_[0 * VOICE, VOICE]}, 60),
    "an inverted channel": ({"samples": np.c_[VOICE, -VOICE]}, 60),
    "six channels": ({"samples": np.tile(VOICE[:, None], 6), "format": "WAVEX"}, 60),
    "an offset": ({"samples": VOICE + 0.2}, 35),
    "flac named .wav": ({"samples": VOICE, "format": "FLAC"}, 60),
    "an unfinished header": ({"samples": VOICE, "damage": lambda wav: streamed(wav, bytes(4))}, 60),
    "a streamed header": ({"samples": VOICE, "damage": streamed}, 60),
}


@pytest.mark.parametrize("kind", RECORDINGS)
def test_any_recording_gives_the_same_clip(tmp_path, kind):
    recording, decibels = RECORDINGS[kind]
    clip = outcome(tmp_path, **recording)
    assert abs(clip.samples - len(VOICE)) <= 1
    error = clip.audio()[: len(VOICE) - 1] - VOICE[:-1]
    assert 10 * np.log10(np.square(VOICE).sum() / (np.square(error).sum() + 1e-12)) > decibels
    assert not clip.row.doubts


@pytest.mark.parametrize("format", ["WAV", "FLAC", "MP3", "OGG", "AU", "NIST", "W64", "RF64"])
def test_a_file_that_was_cut_short_is_never_taken_for_whole(tmp_path, format):
    audio = np.tile(VOICE, 3)
    soundfile.write(tmp_path / "whole", audio, RATE, format=format)
    assert len(read_recording(tmp_path / "whole", 30).samples) == len(audio)
    cut = outcome(tmp_path, audio, format=format, damage=lambda raw: raw[: len(raw) * 2 // 3])
    assert cut.reason.startswith("undecodable")


@pytest.mark.parametrize("opening", [0.0, 0.3])
def test_an_mp3_without_its_length_header_is_read_to_its_end(tmp_path, opening):
    """A loud first frame makes the estimate too short, and a silent one too long."""
    audio = np.r_[np.random.default_rng(0).normal(0, opening, 5000), VOICE]
    clip = outcome(tmp_path, audio, name="a.mp3", damage=lambda mp3: mp3[mp3.index(mp3[:2], 100) :])
    assert 0 <= clip.samples - len(audio) < 2500  # the encoder's delay is then unknown too


@pytest.mark.parametrize("peak", [1.0, 3.0])
def test_full_scale_audio_never_wraps(tmp_path, peak):
    loud = VOICE / VOICE[np.abs(VOICE).argmax()]
    clip = outcome(tmp_path, loud * peak, subtype="FLOAT")
    np.testing.assert_allclose(clip.audio(), loud, atol=1e-4)


@pytest.mark.parametrize(
    ("recording", "reason"),
    [
        ({"samples": VOICE * 1e-4}, "silent"),
        ({"samples": VOICE * 0 + 0.3}, "silent"),
        ({"samples": VOICE[:0]}, "silent"),
        ({"samples": VOICE, "damage": lambda wav: b""}, "undecodable: .* is empty"),
        ({"samples": VOICE, "damage": lambda wav: b"<html>" * 50}, "undecodable"),
        ({"samples": np.r_[VOICE, np.nan], "subtype": "FLOAT"}, "undecodable: .*not numbers"),
        ({"samples": VOICE * 1e30, "subtype": "FLOAT"}, "undecodable: .*absurd"),
        ({"samples": VOICE[:20], "rate": 1}, "undecodable: .*1 channel at 1 Hz"),
        ({"samples": VOICE, "rate": 10**9}, "undecodable: .*at 1,000,000,000 Hz"),
        ({"samples": np.ones((9, 1000))}, "undecodable: .*1,000 channels"),
        ({"samples": np.resize(VOICE, 30 * RATE + 9)}, "too long: 30.0 s.*max_seconds is 30"),
        ({"samples": VOICE, "text": TEXT * 4}, "impossible speaking rate"),
        ({"samples": VOICE, "text": "... -- ?"}, "no transcript"),
    ],
)
def test_unusable_clips_are_rejected_with_their_reason(tmp_path, recording, reason):
    assert re.match(reason, outcome(tmp_path, **recording).reason)


def test_a_long_recording_with_an_absurd_rate_is_refused_before_it_is_converted(tmp_path):
    soundfile.write(tmp_path / "talk.wav", VOICE, 1)
    with pytest.raises(UserError, match=r"talk\.wav says that it has 1 channel at 1 Hz"):
        next(checked_blocks(tmp_path / "talk.wav", RATE))


@pytest.mark.parametrize(
    ("recording", "doubt"),
    [
        ({"samples": np.clip(VOICE * 8, -1, 1)}, "clipped"),
        ({"samples": np.clip(VOICE * 8, -1, 1) / 3}, "clipped"),
        ({"samples": soxr.resample(at(8000), 8000, 48000), "rate": 48000}, "low bandwidth"),
        ({"samples": np.resize(VOICE, 30 * RATE)}, "unusual speaking rate"),
    ],
)
def test_doubtful_clips_are_kept_and_marked(tmp_path, recording, doubt):
    doubts = outcome(tmp_path, **recording).row.doubts
    assert list(map(kind_of, doubts)) == [doubt]


def test_copies_and_outliers_stand_out_in_a_corpus(tmp_path):
    write_corpus(tmp_path, clips=12)
    first, _ = soundfile.read(tmp_path / "wavs" / "clip0.wav", dtype="int16")
    soundfile.write(tmp_path / "wavs" / "copy.flac", np.c_[first, first], RATE)
    soundfile.write(tmp_path / "wavs" / "clip5.wav", np.tile(spoken(SENTENCES[5]), 3), RATE)
    with (tmp_path / "metadata.csv").open("a") as lines:
        lines.write(f"copy|{TEXT}\n")
    prepared = prepare(tmp_path)
    doubts = {clip.row.id: clip.row.doubts[0] for clip in prepared.clips if clip.row.doubts}
    assert doubts.keys() == {"copy", "clip5"}
    assert doubts["copy"] == "duplicate: its audio is the same as that of clip0"
    assert "Mixed down to mono: 1 clip" in findings(prepared, CorpusSettings())


def test_loudness_is_that_of_the_standard():
    tone = np.sin(2 * np.pi * 997 * np.arange(48000) / 48000)  # BS.1770's own example
    assert measurements.loudness(tone, 48000) == pytest.approx(-3.01, abs=0.1)


@pytest.mark.parametrize("gain", [0.05, 1.0])
def test_loudness_is_normalised_as_torchaudio_measures_it(tmp_path, gain):
    import torch
    import torchaudio

    clip = outcome(tmp_path, VOICE * gain, settings={"dataset_params": {"loudness": -23}})
    measured = torchaudio.functional.loudness(torch.from_numpy(clip.audio())[None], RATE)
    assert measured == pytest.approx(-23, abs=0.3)


def test_normalising_never_clips(tmp_path):
    clip = outcome(tmp_path, VOICE, settings={"dataset_params": {"loudness": -5}})
    assert 0.97 < np.abs(clip.audio()).max() < 0.99
    assert clip.row.doubts[0].startswith("too quiet")


def test_trimming_removes_silence_and_no_speech(tmp_path):
    hiss = np.random.default_rng(0).normal(0, 1e-4, RATE)
    padded = np.r_[hiss, VOICE, hiss]
    assert outcome(tmp_path, padded).samples == len(padded)
    trimmed = outcome(tmp_path, padded, settings={"dataset_params": {"trim_silence": True}})
    assert trimmed.seconds == pytest.approx(len(VOICE) / RATE + 0.2, abs=0.1)
    assert np.square(trimmed.audio()).sum() == pytest.approx(np.square(VOICE).sum(), rel=1e-3)


def test_segments_are_cut_from_their_recording(tmp_path):
    soundfile.write(tmp_path / "long.flac", np.r_[np.zeros(40 * RATE), VOICE, np.zeros(RATE)], RATE)
    (tmp_path / "wav.scp").write_text("r long.flac")
    (tmp_path / "segments").write_text(f"a r 40 {40 + len(VOICE) / RATE}\nb r 50 52")
    (tmp_path / "text").write_text(f"a {TEXT}\nb {TEXT}")
    inside, outside = prepare(tmp_path).outcomes
    np.testing.assert_allclose(inside.audio(), VOICE, atol=1e-4)
    assert outside.reason.startswith("bad segment")


def test_stray_writing_rejects_its_row_but_a_whole_corpus_of_it_blames_the_phonemiser(tmp_path):
    write_corpus(tmp_path)
    lines = "clip0|おはよう。\nclip1|ー、はい。\nclip2|こんにちは。"
    (tmp_path / "metadata.csv").write_text(lines, "utf-8")
    japanese = prepare(tmp_path, text={"language": "ja"})
    assert [isinstance(item, Clip) for item in japanese.outcomes] == [True, False, True]
    assert japanese.rejections[0].reason == "unknown symbols: espeak-ng's 'ja' cannot read 'ー'"
    english = prepare(tmp_path)
    assert "Set text.language" in english.fault


def test_a_corpus_marked_as_another_language_blames_the_setting(tmp_path):
    write_corpus(tmp_path)
    (tmp_path / "metadata.csv").write_text("path,text,locale\nclip0,Der Kessel pfiff am Morgen.,de")
    assert "'de', but text.language is 'en-us'" in prepare(tmp_path).fault


def listed(folder, texts):
    """A corpus of these texts, each with the same recording."""
    for number in range(len(texts)):
        soundfile.write(folder / f"{number}.wav", VOICE, RATE)
    lines = (f"{number}.wav|{text}\n" for number, text in enumerate(texts))
    (folder / "metadata.csv").write_text("".join(lines), "utf-8")
    return folder


def test_german_needs_its_language_named_unless_a_run_began_without(tmp_path):
    corpus = listed(tmp_path, ["Der Kessel pfiff am Morgen.", "Wir treffen uns vor der Schule."])
    assert "--set text.language=de" in prepare(corpus, text={"language": None}).fault
    for language in ("de", "en-us"):
        assert prepare(corpus, text={"language": language}).fault is None
    assert prepare(corpus, text={"phonemizer": "characters"}).fault is None
    config = CorpusSettings()
    assert prepare_clips([corpus], config, FrontEnd(config.text), continues_run=True).fault is None


def test_ipa_without_stress_marks_is_refused_for_another_phonemiser(tmp_path):
    corpus = listed(tmp_path, ["ðə kæt sæt ɑn ðə mæt", "ʃi sɛlz si ʃɛlz", "ola, ke tal, peɾo"])
    assert "characters" in prepare(corpus, text={"language": "en-us"}).fault
    prepared = prepare(corpus, text={"phonemizer": "characters"})
    assert (len(prepared.clips), prepared.fault) == (3, None)


@pytest.mark.parametrize(
    ("language", "usual", "strays", "fitting"),
    [
        ("en-us", "Good day.", ["नमस्ते दुनिया", "안녕하세요", "Καλή μέρα"], "Say नमस्ते to José."),
        ("ru", "Добрый день.", ["Good day to you."], "Это мой новый iPad."),
        ("sr", "Добар дан.", [], "Dobar dan."),
    ],
)
def test_rows_in_another_script_are_left_out(tmp_path, language, usual, strays, fitting):
    corpus = listed(tmp_path, [usual, usual, fitting, *strays])
    prepared = prepare(corpus, text={"language": language})
    assert [clip.row.text for clip in prepared.clips] == [usual, usual, fitting]
    assert prepared.fault is None


def test_a_row_marked_as_another_language_is_left_out_unless_that_is_listed(tmp_path):
    corpus = listed(tmp_path, ["en|Good day to you.", "en|See you soon.", "de|Guten Tag."])
    assert "text.other_languages" in prepare(corpus).outcomes[2].reason
    assert prepare(corpus, text={"other_languages": ["de"]}).clips[2].language == "de"


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("gone{n}.wav|Hello.", "Add the audio"),
        ("0.wav|Part {n}.", "start and end"),
        ("{n}.wav|" + "HH AH0 L OW1 " * 9, "text.phonemizer"),
        ("0.wav|Hello.", None),  # repeated lines lose nothing
    ],
)
def test_a_corpus_that_is_mostly_rejected_is_refused(tmp_path, line, remedy):
    corpus = listed(tmp_path, ["Hello."] * 4)
    lines = ["0.wav|Hello.", *(line.format(n=n) for n in (1, 2, 3))]
    (corpus / "metadata.csv").write_text("\n".join(lines))
    prepared = prepare(corpus, text={"language": "en-us"})
    assert len(prepared.clips) == 1
    if remedy:
        assert re.search(rf"(?s)3 of 4 clips.*line 2.*{remedy}", prepared.fault)
    else:
        assert prepared.fault is None


def test_a_clip_needs_a_frame_for_each_token_of_the_models_layout(tmp_path):
    config = CorpusSettings.model_validate({"audio": {"hop_length": 1024}})
    corpus = listed(tmp_path, [TEXT])
    front_end = FrontEnd(config.text)
    assert not prepare_clips([corpus], config, front_end).clips
    assert prepare_clips([corpus], config, front_end, token_layout="plain").clips
