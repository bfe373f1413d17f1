import shutil

import numpy as np
import pytest
import soundfile
import torch
from support import RATE
from vocoders import sentence, write_audio

from data.audio.conversion import downmix
from data.audio.mel_files import TeacherMels, read_mel
from data.audio.streaming import checked_blocks
from data.batches.plan import BatchPlan
from data.batches.segments import SegmentDataset, collate_segments
from data.quality.checks import prepare_clips
from data.rows import kind_of
from utils.errors import UserError
from utils.settings import USUAL_MELS, CorpusSettings
from utils.spectrograms import Spectrograms

SPECTROGRAMS = Spectrograms(USUAL_MELS)


def prepared(*corpora):
    return prepare_clips(corpora, CorpusSettings(), None)


def mel_of(samples):
    return SPECTROGRAMS.mel(torch.from_numpy(samples)[None, None])[0]


def start_of(segment, samples):
    windows = np.lib.stride_tricks.sliding_window_view(samples, len(segment))
    candidates = np.flatnonzero(windows[:, 0] == segment[0])
    (start,) = [index for index in candidates if (windows[index] == segment).all()]
    return start


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audio")
    for number, length in enumerate([9000, 12_000, 7777]):
        hiss = np.random.default_rng(number).normal(0, 0.1, length) * np.linspace(0.1, 1, length)
        write_audio(folder / f"{number}.wav", hiss)
    return prepared(folder).clips


def test_bare_audio_is_a_corpus_and_only_bad_audio_is_rejected(tmp_path, corpus):
    for name in ("a.wav", "ann/b.flac", "ann/deep/c.ogg", "with_text.wav"):
        write_audio(tmp_path / name, sentence(len(name)))
    (tmp_path / "with_text.txt").write_text("Far too many words. " * 50)
    (tmp_path / "broken.wav").write_text("no audio")
    write_audio(tmp_path / "quiet.wav", np.zeros(9000))
    found = prepared(tmp_path)
    assert sorted(clip.row.id for clip in found.clips) == ["a", "b", "c", "with_text"]
    assert [kind_of(item.reason) for item in found.rejections] == ["undecodable", "silent"]
    assert not any(clip.row.doubts for clip in found.clips)
    assert len(prepared(tmp_path / "a.wav", corpus).clips) == 11


def test_a_list_decides_the_clips_even_where_its_text_is_missing(tmp_path, corpus):
    shutil.copytree(corpus, tmp_path / "c")
    (tmp_path / "c/metadata.csv").write_text("clip0|Hello there.\nclip1|\nclip2|東京\ngone|Hi.\n")
    found = prepared(tmp_path / "c")
    assert [clip.row.id for clip in found.clips] == ["clip0", "clip1", "clip2"]
    assert [rejection.id for rejection in found.rejections] == ["gone"]


@pytest.mark.parametrize("suffix", ["wav", "mp3"])
def test_a_long_recording_is_divided_without_losing_a_sample(tmp_path, suffix):
    path = write_audio(tmp_path / f"talk.{suffix}", np.resize(sentence(), 41 * RATE + 17))
    found = prepared(tmp_path)
    assert [clip.row.id for clip in found.clips] == [f"talk_000{n}" for n in range(1, 6)]
    joined = np.concatenate([clip.audio() for clip in found.clips])
    whole, _ = soundfile.read(path)
    assert len(joined) == len(whole)
    assert np.abs(joined - whole).mean() < 1e-4


@pytest.mark.parametrize("context", [0, 2])
def test_a_segments_mel_is_that_part_of_the_whole_clips(clips, context):
    dataset = SegmentDataset(clips, USUAL_MELS, 8, seed=0, context=context)
    starts = set()
    for visit in range(30):
        audio, mel = dataset[visit].segments[0]
        samples = clips[visit % 3].audio()
        start = start_of(audio[0].numpy(), samples)
        starts.add(start)
        extended = np.pad(samples, 2048, "reflect")[start : start + 24 * 256]
        torch.testing.assert_close(mel, mel_of(extended)[:, 8 - context : 16 + context])
        assert torch.equal(dataset[visit].segments[0].audio, audio)
    assert len(starts) > 25


def test_each_epoch_visits_every_clip_anew():
    sizes = {"batch_size": 2, "batch_seconds": None, "group_by_length": False}
    plan = BatchPlan([1.0] * 5, **sizes, batches_per_step=1, seed=0, counts_visits=True)
    batches = [batch for epoch in range(3) for batch in plan.batches(epoch)]
    assert sorted(visit for batch in batches for visit in batch) == list(range(15))


def test_the_other_segments_are_from_other_clips_and_short_clips_are_padded(clips):
    dataset = SegmentDataset(clips, USUAL_MELS, 40, seed=0, with_discriminator_segments=True)
    batch = collate_segments([dataset[visit] for visit in range(12)])
    assert all(first != other for first, other in zip(batch.ids[::2], batch.ids[1::2], strict=True))
    assert batch.segments.audio.shape == (12, 1, 40 * 256)
    assert batch.discriminator_segments.audio.shape == (12, 1, 40 * 256)
    assert not batch.segments.audio[0, 0, 9000:].any()
    assert batch.seconds == pytest.approx(12 * 40 * 256 / RATE)


@pytest.mark.parametrize("frames", [8, 40])
def test_teacher_mels_replace_the_real_ones_frame_for_frame(clips, tmp_path, frames):
    mels = [mel_of(clip.audio()).numpy() + 0.25 for clip in clips]
    np.save(tmp_path / "0.npy", np.pad(mels[0], ((0, 0), (0, 2)))[None])
    np.save(tmp_path / "1.npy", mels[1].T.astype(np.float64))
    np.save(tmp_path / "2.npy", mels[2][:, :-1])
    mels[2][:, -1] = mels[2][:, -2]
    teacher = TeacherMels(tmp_path, USUAL_MELS)
    dataset = SegmentDataset(clips, USUAL_MELS, frames, seed=0, teacher=teacher)
    for visit in range(12):
        audio, mel = dataset[visit].segments[0]
        first, rest = divmod(start_of(audio[0, :999].numpy(), clips[visit % 3].audio()), 256)
        expected = mels[visit % 3][:, first : first + frames]
        assert (rest, mel.shape) == (0, (80, frames))
        np.testing.assert_allclose(mel[:, : expected.shape[1]], expected)


def test_a_square_teacher_mel_is_read_the_right_way_round(tmp_path):
    (clip,) = prepared(write_audio(tmp_path / "a.wav", sentence()[: 80 * 256])).clips
    for stored in (mel_of(clip.audio()), mel_of(clip.audio()).T):
        np.save(tmp_path / "a.npy", stored)
        assert torch.equal(TeacherMels(tmp_path, USUAL_MELS)(clip), mel_of(clip.audio()))


def test_a_long_stereo_file_is_mixed_alike_throughout(tmp_path):
    stereo = np.random.default_rng(0).normal(0, 0.1, (30 * 8000 + 3, 2)).repeat(2, axis=0)
    stereo[: 30 * 8000, 1] = 0  # the second speaker has not begun
    path = write_audio(tmp_path / "talk.wav", stereo, 8000)
    streamed = np.concatenate(list(checked_blocks(path, 8000)))
    np.testing.assert_allclose(streamed, downmix(soundfile.read(path)[0]), atol=1e-6)
    np.testing.assert_allclose(streamed[:999], stereo[:999, 0] / 2, atol=1e-4)


@pytest.mark.parametrize(
    ("write", "expected"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_bytes(b""), "cut short"),
        (lambda path: np.save(path, np.array([{}]), allow_pickle=True), "no array"),
        (lambda path: np.save(path, np.zeros((80, 9), int)), "array of floats"),
        (lambda path: np.save(path, np.zeros((64, 9))), r"\(64, 9\), and not \(80, frames\)"),
        (lambda path: np.save(path, np.zeros((80, 0))), r"\(80, 0\)"),
        (lambda path: np.save(path, np.full((80, 9), -80.0)), "no logarithms"),
        (lambda path: np.save(path, np.full((80, 9), 0.5)), "no logarithms"),
        (lambda path: np.save(path, np.full((80, 9), -np.inf)), "not finite"),
    ],
)
def test_a_bad_mel_file_is_named(tmp_path, write, expected):
    write(tmp_path / "mel.npy")
    with pytest.raises(UserError, match=rf"mel\.npy.*{expected}"):
        read_mel(tmp_path / "mel.npy", 80)
