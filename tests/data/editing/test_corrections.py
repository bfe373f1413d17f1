import json
import shutil

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from reviews import contents_of, reviewed
from support import RATE, ROOT, prepare, read_lines, spoken, succeeds, write_clip, write_corpus

from data.demo import SENTENCES
from data.editing.corrections import JOURNAL
from data.editing.review import ConflictError
from data.quality.checks import prepare_clips
from data.quality.screening import screened
from data.records import manifest_record
from data.text.front_ends import FrontEnd
from utils.errors import UserError
from utils.settings import CorpusSettings

CONFIG = CorpusSettings()
MENDED = "The words were other ones."


def as_trained(corpus):
    return screened(prepare_clips([corpus], CONFIG, FrontEnd(CONFIG.text)), CONFIG)


def sidecars(folder):
    for number, text in enumerate(SENTENCES[:3]):
        speaker_folder = folder / ("ann", "bob")[number % 2]
        write_clip(speaker_folder / f"clip{number}.wav", text).with_suffix(".txt").write_text(text)
    return folder


def spans_of_an_mp3(folder):
    """The clips lie late in it, where they are decoded ahead."""
    folder.mkdir()
    pieces = [np.zeros(61 * RATE), *map(spoken, SENTENCES[:3])]
    soundfile.write(folder / "talk.mp3", np.concatenate(pieces), RATE)
    ends = np.cumsum([len(piece) / RATE for piece in pieces])
    lines = [f"talk.mp3|{ends[n]:.4f}|{ends[n + 1]:.4f}|{SENTENCES[n]}\n" for n in range(3)]
    (folder / "metadata.csv").write_text("".join(["path|start|end|text\n", *lines]))
    return folder


def parquet(folder):
    pyarrow = pytest.importorskip("pyarrow.parquet")
    from pyarrow import table

    folder.mkdir()
    for name, texts in {"test": SENTENCES[:1], "train": SENTENCES[1:3]}.items():
        audio = [write_clip(folder.parent / "a.wav", text).read_bytes() for text in texts]
        pyarrow.write_table(table({"audio": audio, "text": texts}), folder / f"{name}.parquet")
    return folder


@pytest.mark.parametrize("layout", [write_corpus, sidecars, spans_of_an_mp3, parquet])
def test_training_sees_each_change_and_undoing_gives_back_the_untouched_corpus(layout, tmp_path):
    corpus = layout(tmp_path / "corpus")
    files = contents_of(corpus)
    before = {clip.row.text: clip.audio() for clip in as_trained(corpus).clips}
    review, keys = reviewed(corpus)
    first, second, third = SENTENCES[:3]
    shown, rate = review.audio(keys[second])
    np.testing.assert_allclose(shown / 32768, before[second], atol=1e-3)

    review.correct(keys[first], 0, MENDED, None, None)
    review.correct(keys[second], 0, second, (0.2, 1.8), "keep")
    review.correct(keys[third], 0, third, None, "leave_out")
    moved = corpus.rename(tmp_path / "moved")
    after = {clip.row.text: clip.audio() for clip in as_trained(moved).clips}
    assert after.keys() == {MENDED, second}
    np.testing.assert_array_equal(after[MENDED], before[first])
    kept = before[second][round(0.2 * rate) : round(1.8 * rate)]
    np.testing.assert_allclose(after[second], kept, atol=1e-3)

    moved.rename(corpus)
    for key in keys.values():
        review.undo(key, 1)
    assert {clip.row.text: len(clip.audio()) for clip in as_trained(corpus).clips} == {
        text: len(audio) for text, audio in before.items()
    }
    assert {
        name: content for name, content in contents_of(corpus).items() if name in files
    } == files


def test_a_change_holds_however_the_corpus_is_named(tmp_path):
    corpus = write_corpus(tmp_path / "all/mine")
    review, keys = reviewed(corpus)
    review.correct(keys[SENTENCES[0]], 0, MENDED, None, None)
    (tmp_path / "link").symlink_to(corpus)
    soundfile.write(corpus / "wavs/clip0.flac", spoken(SENTENCES[0]), RATE)
    (corpus / "wavs/clip0.wav").unlink()
    for name in ("all", "all/mine/metadata.csv", "link"):
        assert as_trained(tmp_path / name).clips[0].row.text == MENDED


def test_one_parquet_file_of_a_reviewed_folder_has_its_own_changes(tmp_path):
    corpus = parquet(tmp_path / "corpus")
    review, keys = reviewed(corpus)
    review.correct(keys[SENTENCES[2]], 0, MENDED, None, None)
    texts = [clip.row.text for clip in as_trained(corpus / "train.parquet").clips]
    assert texts == [SENTENCES[1], MENDED]


def test_a_later_edit_of_the_list_wins_and_a_renamed_clip_is_named(tmp_path, messages):
    corpus = write_corpus(tmp_path)
    review, keys = reviewed(corpus)
    review.correct(keys[SENTENCES[0]], 0, MENDED, None, None)
    review.correct(keys[SENTENCES[1]], 0, SENTENCES[1], None, "leave_out")
    (corpus / "wavs/clip1.wav").rename(corpus / "wavs/other.wav")
    (corpus / "metadata.csv").write_text(f"clip0|Edited in the list.\nother|{SENTENCES[1]}\n")
    edited, _ = as_trained(corpus).clips
    assert edited.row.text == "Edited in the list."
    assert MENDED in edited.row.doubts[0]
    assert any("gone, renamed or cut anew: wavs/clip1.wav" in line for line in messages)


def test_a_clip_without_a_transcript_is_given_one(tmp_path):
    corpus = sidecars(tmp_path)
    (corpus / "ann/clip2.txt").unlink()
    review, keys = reviewed(corpus)
    assert review.worst_first("all", "")[0] == keys[""]
    review.correct(keys[""], 0, SENTENCES[2], None, None)
    assert (SENTENCES[2], "ann") in {(c.row.text, c.row.speaker) for c in as_trained(corpus).clips}


def test_the_worst_come_first_and_a_reviewer_overrules_the_screening(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", clips=6)
    audio = [spoken(text) for text in SENTENCES[:6]]
    noise = np.random.default_rng(0).normal(0, audio[1].std() / 6, len(audio[1]))
    soundfile.write(corpus / "wavs/clip1.wav", audio[1] + noise, RATE)
    loudest = RATE + np.abs(audio[4][RATE:]).argmax()
    soundfile.write(corpus / "wavs/clip4.wav", audio[4][:loudest], RATE)
    review, keys = reviewed(corpus)
    cut_off, noisy, *_ = review.clips(review.worst_first("all", ""))
    assert (cut_off.finding.name, cut_off.status) == ("clip4", "rejected")
    assert (noisy.finding.name, noisy.status) == ("clip1", "doubtful")
    assert review.worst_first("faulty", "NOISY") == [keys[SENTENCES[1]]]

    review.correct(keys[SENTENCES[4]], 0, SENTENCES[4], None, "keep")
    succeeds(prepare(corpus, "--out", tmp_path / "out"))
    for source in (corpus, tmp_path / "out/manifest.jsonl"):
        assert len(as_trained(source).clips) == 6


def test_leaving_most_clips_out_is_no_fault_of_the_corpus(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", clips=5)
    review, keys = reviewed(corpus)
    for text in SENTENCES[:4]:
        review.correct(keys[text], 0, text, None, "leave_out")
    assert "Kept 1 clip" in succeeds(prepare(corpus, "--out", tmp_path / "out"))
    assert "removed in review" in read_lines(tmp_path / "out/rejected.jsonl")[0]["reason"]


def test_leaving_a_speaker_out_does_not_rename_the_other(tmp_path):
    write_corpus(tmp_path / "ann", clips=2)
    write_clip(tmp_path / "bob/wavs/other.wav", SENTENCES[2])
    (tmp_path / "bob/metadata.csv").write_text(f"other|{SENTENCES[2]}\n")
    review, keys = reviewed(tmp_path)
    review.correct(keys[SENTENCES[2]], 0, SENTENCES[2], None, "leave_out")
    assert [clip.row.speaker for clip in as_trained(tmp_path).clips] == ["ann", "ann"]


def test_a_manifest_keeps_a_review_and_can_be_reviewed_itself(tmp_path, messages):
    corpus = write_corpus(tmp_path / "corpus", clips=1)
    review, keys = reviewed(corpus)
    review.correct(keys[SENTENCES[0]], 0, SENTENCES[0], (0.1, 1.9), "keep")
    manifest = corpus / "manifest.jsonl"
    manifest.write_text(json.dumps(manifest_record(*as_trained(corpus).clips)))
    review, keys = reviewed(manifest)
    review.correct(keys[SENTENCES[0]], 0, MENDED, None, None)
    (clip,) = as_trained(manifest).clips
    assert (clip.row.text, clip.row.is_approved, clip.row.span) == (MENDED, True, (0.1, 1.9))
    assert not [line for line in messages if "gone" in line]


def test_two_servers_do_not_overwrite_each_other(tmp_path):
    corpus = write_corpus(tmp_path)
    one, keys = reviewed(corpus)
    other, _ = reviewed(corpus)
    one.correct(keys[SENTENCES[0]], 0, MENDED, None, None)
    with pytest.raises(ConflictError):
        other.correct(keys[SENTENCES[0]], 0, SENTENCES[0], None, "leave_out")
    other.correct(keys[SENTENCES[1]], 0, SENTENCES[1], None, "leave_out")
    assert [clip.row.text for clip in as_trained(corpus).clips] == [MENDED, SENTENCES[2]]


@pytest.fixture(scope="module")
def one_clip(tmp_path_factory):
    corpus = write_corpus(tmp_path_factory.mktemp("one"), clips=1)
    return corpus, *reviewed(corpus)


CHANGES = st.tuples(
    st.sampled_from([SENTENCES[0], MENDED, 'A "quote" | and é.']),
    st.sampled_from([None, (0.0, 1.0), (0.25, 1.5)]),
    st.sampled_from([None, "keep", "leave_out"]),
)


@given(st.lists(st.none() | CHANGES, max_size=8))
def test_undoing_walks_back_through_every_change(one_clip, changes):
    corpus, review, keys = one_clip
    (corpus / JOURNAL).unlink(missing_ok=True)
    key = keys[SENTENCES[0]]
    states = []
    for revision, change in enumerate(changes):
        clip = review.correct(key, revision, *change) if change else review.undo(key, revision)
        states = [*states, change] if change else states[:-1]
        expected = states[-1] if states else (SENTENCES[0], None, None)
        assert (clip.text, clip.trim, clip.verdict) == expected


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"audio": "wavs/clip0.wav", "te', "line 2 is not a JSON object"),
        (json.dumps({"audio": "wavs/clip0.wav", "trim": [2, 1]}), "line 2: .*later end"),
        (json.dumps({"audio": "wavs/clip0.wav", "verdict": "no"}), "line 2: verdict"),
        (json.dumps({"format_version": 2}), "Update voxloop"),
    ],
)
def test_a_damaged_journal_stops_training_at_its_line(tmp_path, line, cause):
    corpus = write_corpus(tmp_path, clips=1)
    (corpus / JOURNAL).write_text(f"\n{line}\n")
    with pytest.raises(UserError, match=cause):
        as_trained(corpus)


def test_a_journal_of_version_1_opens(tmp_path):
    corpus = write_corpus(tmp_path)
    shutil.copy(ROOT / "tests/formats/v5/review_1.journal", corpus / JOURNAL)
    rows = [clip.row for clip in as_trained(corpus).clips]
    assert [(row.text, row.span, row.is_approved) for row in rows] == [
        (MENDED, None, False),
        (SENTENCES[1], (0.2, 1.8), True),
    ]
