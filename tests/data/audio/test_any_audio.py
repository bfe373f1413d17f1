"""What phones, browsers and video tools write is read whole, and cut at the right samples."""

import numpy as np
import pytest
import soundfile
from media import encode
from scipy.signal import correlate
from support import RATE, spoken

from data.audio import decoding
from data.audio.conversion import resample
from data.audio.decoding import read_recording
from data.demo import SENTENCES
from data.layouts.audio_files import is_audio
from data.rows import UnusableClipError

VOICE = np.concatenate([spoken(text) for text in SENTENCES[:3]]).astype(np.float32)
# Containers that state the codec's delay and padding, and so give back every sample in its place.
EXACT = {
    "memo.m4a": {"codec": "aac", "to_rate": 44100},
    "lossless.m4a": {"codec": "alac"},
    "video.mp4": {"codec": "aac", "video": "mpeg4", "options": {"movflags": "faststart"}},
    "video.mov": {"codec": "pcm_s16le", "video": "mpeg4"},
    "memo.3gp": {"codec": "aac", "to_rate": 16000},
    "page.webm": {"codec": "libopus"},
    "live.webm": {"codec": "libopus", "options": {"live": "1"}},
    "video.mkv": {"codec": "flac", "video": "mpeg4"},
    "note.opus": {"codec": "libopus"},
    "book.mp3": {"codec": "libmp3lame", "to_rate": 44100},
    "studio.flac": {"codec": "flac"},
    "studio.wav": {"codec": "pcm_s24le"},
    "studio.aiff": {"codec": "pcm_s16be"},
}
LOOSE = {
    "stream.aac": {"codec": "aac"},
    "safari.mp4": {"codec": "aac", "options": {"movflags": "frag_keyframe+empty_moov"}},
    "old.wma": {"codec": "wmav2", "to_rate": 44100},
    "dictated.wav": {"codec": "adpcm_ima_wav", "to_rate": 22050},
}
FORMATS = EXACT | LOOSE


@pytest.fixture(scope="module", params=FORMATS)
def file(request, tmp_path_factory):
    return encode(
        tmp_path_factory.mktemp("media") / request.param, VOICE, RATE, **FORMATS[request.param]
    )


def test_the_speech_comes_back_with_its_length(file):
    assert is_audio(file.name)
    samples, rate = read_recording(file, 30)
    expected = resample(VOICE, RATE, rate)
    likeness = (
        correlate(samples[:, 0], expected) / np.linalg.norm(samples) / np.linalg.norm(expected)
    )
    assert likeness.max() > 0.7
    if file.name in EXACT:
        assert likeness.argmax() == len(expected) - 1
        assert abs(len(samples) - len(expected)) <= rate / 1000  # an MP4 counts milliseconds
    else:
        assert len(samples) / rate == pytest.approx(len(VOICE) / RATE, abs=0.1)


def test_spans_in_any_order_are_those_of_the_whole(file):
    whole, rate = read_recording(file, 30)
    for start, end in [(1, 2.5), (2.25, 3), (2.5, 2.75), (5, None), (0.25, 0.5), (4, 4.5)]:
        expected = whole[round(start * rate) : end and round(end * rate)]
        np.testing.assert_array_equal(read_recording(file, 30, (start, end)).samples, expected)
    with pytest.raises(UnusableClipError, match="bad segment"):
        read_recording(file, 30, (100, 101))


def test_spans_in_order_open_a_compressed_recording_once(tmp_path, monkeypatch):
    file = encode(tmp_path / "memo.m4a", VOICE, RATE, "aac")
    opened = []
    audio_file = decoding.AudioFile
    monkeypatch.setattr(decoding, "AudioFile", lambda path: opened.append(path) or audio_file(path))
    for start in range(5):
        read_recording(file, 30, (start, start + 1.2))
    assert opened == [file]


@pytest.mark.parametrize("name", ["memo.m4a", "video.mp4", "page.webm", "note.opus", "book.mp3"])
def test_an_unfinished_copy_is_refused(tmp_path, name):
    file = encode(tmp_path / name, VOICE, RATE, **EXACT[name])
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
    with pytest.raises(UnusableClipError, match=f"undecodable: .*{name}"):
        read_recording(file, 30)


def test_damage_within_a_flac_is_refused(tmp_path):
    soundfile.write(tmp_path / "a.flac", VOICE, RATE)
    content = bytearray((tmp_path / "a.flac").read_bytes())
    content[len(content) // 2] ^= 0xFF
    (tmp_path / "a.flac").write_bytes(content)
    with pytest.raises(UnusableClipError, match="undecodable"):
        read_recording(tmp_path / "a.flac", 30)


def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch):
    soundfile.write(tmp_path / "private.wav", VOICE, RATE)
    (tmp_path / "clip.wav").write_text("ffconcat version 1.0\nfile private.wav\n")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UnusableClipError):
        read_recording(tmp_path / "clip.wav", 30)
