import errno
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from reviews import contents_of, reviewed
from support import RATE, prepare, spoken, succeeds, write_clip, write_corpus

from data.demo import SENTENCES, english_sentences
from data.editing.prompts import script_prompts, shipped_prompts, shipped_sentences
from data.editing.recording import Recording
from data.editing.takes import TakeFolder, listable
from data.layouts.detect import read_corpus
from data.quality.takes import NoSpeechError
from data.text.front_ends import FrontEnd
from data.text.inventory import sounds_of
from data.text.pronunciations import bare, phones_of
from utils.errors import UserError
from utils.settings import CorpusSettings, DatasetSettings, TextSettings


def in_a_room(speech, rate=RATE, noise=1e-4):
    """With a second's wait at each end, and a key press in the first."""
    take = np.pad(speech, rate)
    take[rate // 20 : rate // 20 + 100] = 0.3 * (-1) ** np.arange(100)
    return (take + np.random.default_rng(0).normal(0, noise, len(take))).astype(np.float32)


def listed(folder):
    return [(row.id, row.text) for row in read_corpus(folder, DatasetSettings())]


def test_a_take_keeps_its_samples_and_loses_only_its_waits(tmp_path):
    speech = spoken(SENTENCES[0])
    recorded = (in_a_room(speech) * 2**23).astype(np.int32).astype(np.float32) / 2**23
    take, faults = TakeFolder(tmp_path / "new").add(SENTENCES[0], recorded, RATE)
    stored, rate = soundfile.read(take.audio)
    start = recorded.tobytes().index(stored.astype(np.float32).tobytes()) // 4
    assert (rate, faults) == (RATE, [])
    assert 0.7 * RATE < start < RATE
    assert RATE + np.flatnonzero(speech)[-1] < start + len(stored) < len(recorded) - 0.5 * RATE
    assert listed(tmp_path / "new") == [("take_0001", SENTENCES[0])]


def spoilt_takes(speech, rate):
    """Each way to spoil a take, by the fault that it should raise."""
    loudest = len(speech) // 3 + np.abs(speech[len(speech) // 3 : -len(speech) // 3]).argmax()
    take = in_a_room(speech, rate)
    return {
        "none": take,
        "clipped": (take * 3 / np.abs(speech).max()).clip(-1, 1),
        "too quiet": take * 0.003 / speech.std(),
        "noisy": in_a_room(speech, rate, noise=speech.std() / 6),
        "ends": take[: rate + loudest],
        "begins": take[rate + loudest :],
    }


def flags_of(folder, take, rate):
    _, faults = TakeFolder(folder).add("A text.", take, rate)
    flags = [
        fault.finding.split()[1] if fault.kind == "cut off" else fault.kind for fault in faults
    ]
    return flags or ["none"]


def test_each_fault_is_flagged_alone(tmp_path):
    for fault, take in spoilt_takes(spoken(SENTENCES[1]), RATE).items():
        assert flags_of(tmp_path, take, RATE) == [fault]


def test_real_takes_are_flagged_when_they_are_spoilt_and_not_otherwise(speech, tmp_path):
    files = [
        file
        for corpus in ("kathleen", "LJSpeech-1.1", "cmu_arctic")
        for file in sorted([*(speech / corpus).rglob("*.flac"), *(speech / corpus).rglob("*.wav")])[
            :8
        ]
    ]
    right = Counter()
    for file in files:
        audio, rate = soundfile.read(file)
        for fault, take in spoilt_takes(0.5 * audio / np.abs(audio).max(), rate).items():
            right[fault] += fault in flags_of(tmp_path, take, rate)
    assert len(files) == 24
    assert min(right.values()) >= 22, right


@pytest.mark.parametrize(
    "take",
    [np.zeros(RATE), np.ones(100), np.full(RATE, np.nan), in_a_room(np.zeros(1), noise=0.003)],
)
def test_a_take_without_speech_writes_nothing(tmp_path, take):
    with pytest.raises(NoSpeechError):
        TakeFolder(tmp_path / "new").add("A text.", take, RATE)
    assert not (tmp_path / "new").exists()


def test_a_redo_keeps_the_earlier_take_and_the_users_own_lines(tmp_path, messages):
    corpus = write_corpus(tmp_path / "corpus", clips=2)
    own = f"\ufeff# Mine\r\nclip0|{SENTENCES[0]}\r\nclip1|{SENTENCES[1]}".encode()
    (corpus / "metadata.csv").write_bytes(own)
    takes = TakeFolder(corpus)
    first, _ = takes.add(SENTENCES[2], in_a_room(spoken(SENTENCES[2])), RATE)
    first_audio = first.audio.read_bytes()
    review, keys = reviewed(corpus)
    review.correct(keys[SENTENCES[2]], 0, SENTENCES[2], None, "leave_out")
    assert [take.name for take in takes.takes()] == ["clip0", "clip1"]

    takes.add(SENTENCES[2], in_a_room(spoken(SENTENCES[2]) / 2), RATE)
    assert (
        corpus / "metadata.csv"
    ).read_bytes() == own + f"\r\ntake_0002|{SENTENCES[2]}\r\n".encode()
    assert (corpus / ".replaced/take_0001.wav").read_bytes() == first_audio
    assert "Kept 3 clips" in succeeds(prepare(corpus, "--out", tmp_path / "out"))
    assert not [line for line in messages if "gone" in line]


def test_a_redo_of_the_users_own_clip_leaves_it_out_and_in_place(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", clips=2)
    TakeFolder(corpus).add(SENTENCES[0], in_a_room(spoken(SENTENCES[0])), RATE)
    assert [take.name for take in TakeFolder(corpus).takes()] == ["clip1", "take_0001"]
    assert (corpus / "wavs/clip0.wav").exists()


def test_a_german_corpus_is_not_continued_with_english_prompts(tmp_path):
    for text in shipped_sentences("de").sentences[:12]:
        TakeFolder(tmp_path).add(text, in_a_room(spoken(SENTENCES[0])), RATE)
    with pytest.raises(UserError, match=r"text\.language=de"):
        Recording(tmp_path, CorpusSettings(), None).saved_takes()


def test_a_full_disk_leaves_the_corpus_as_it_was(tmp_path, monkeypatch):
    takes = TakeFolder(write_corpus(tmp_path, clips=1))
    before = contents_of(tmp_path)

    def write_half(path, text, *_, **__):
        path.write_bytes(text.encode()[:5])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", write_half)
    with pytest.raises(UserError, match="No space left"):
        takes.add(SENTENCES[1], in_a_room(spoken(SENTENCES[1])), RATE)
    assert contents_of(tmp_path) == before


def test_audio_that_a_kill_left_unlisted_is_not_overwritten(tmp_path):
    orphan = write_clip(tmp_path / "wavs/take_0001.wav").read_bytes()
    TakeFolder(tmp_path).add(SENTENCES[1], in_a_room(spoken(SENTENCES[1])), RATE)
    assert listed(tmp_path) == [("take_0002", SENTENCES[1])]
    assert (tmp_path / "wavs/take_0001.wav").read_bytes() == orphan


@pytest.mark.parametrize(
    "files",
    [
        {"wavs/a.txt": "A text."},
        {"metadata.csv": "a|ann|A text.\n"},
        {"metadata.csv": "A text.|a\n"},
        {"metadata.csv": "file,text\na.wav,A text.\n"},
    ],
)
def test_another_layout_is_not_added_to(tmp_path, files):
    write_clip(tmp_path / "wavs/a.wav")
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    before = contents_of(tmp_path)
    with pytest.raises(UserError, match="another kind of corpus"):
        TakeFolder(tmp_path).add("More.", in_a_room(spoken(SENTENCES[0])), RATE)
    assert contents_of(tmp_path) == before


def test_a_list_whose_audio_lies_elsewhere_is_no_empty_folder(tmp_path):
    (tmp_path / "lists").mkdir()
    (tmp_path / "lists/mine.txt").write_text(f"{write_clip(tmp_path / 'a.wav')}|A text.\n")
    assert not TakeFolder(tmp_path / "lists").is_unbegun


@given(st.lists(st.text("ab é\"',;|#\t\n\\", max_size=12), min_size=1, max_size=4))
def test_training_reads_each_text_as_the_page_showed_it(tmp_path_factory, decorations):
    folder = tmp_path_factory.mktemp("texts")
    texts = [listable(f"{signs} Word {number} {signs}") for number, signs in enumerate(decorations)]
    for text in texts:
        TakeFolder(folder).add(text, 0.1 * np.sin(np.arange(4000) / 5) * np.hanning(4000), 8000)
    assert [text for _, text in listed(folder)] == texts


def sentences_to_cover(sentences, front_end):
    unheard = set(sounds_of(front_end, front_end.language))
    for count, sentence in enumerate(sentences, start=1):
        unheard -= set(map(bare, phones_of(sentence, front_end.language, front_end)))
        if not unheard:
            return count
    raise AssertionError(f"never heard: {unheard}")


@pytest.mark.parametrize(
    "language", ["en-us", "de", "es", "fr-fr", "it", "nl", "pl", "pt-br", "ru"]
)
def test_shipped_prompts_hold_every_common_sound_within_a_minute(language):
    front_end = FrontEnd(TextSettings(language=language))
    prompts = shipped_prompts(front_end)
    assert prompts.credit
    assert len(set(prompts.sentences)) >= 220
    assert sentences_to_cover(prompts.sentences, front_end) <= 15
    if language == "en-us":
        assert sorted(prompts.sentences) == sorted(english_sentences())


def test_a_users_text_is_read_in_its_order_in_pieces_that_fit_a_breath():
    clause = "and then the road went on over the hill and down again,"
    script = "# A title\n\nDr. Lee left. She came\nback.\n\n* * *\n\nDr. Lee left.\n\nSo "
    script += " ".join([clause] * 6) + " at last."
    title, left, came, *pieces = script_prompts(
        script, Path("a.md"), FrontEnd(TextSettings())
    ).sentences
    assert (title, left, came) == ("A title", "Dr. Lee left.", "She came back.")
    assert " ".join(pieces) == script.rpartition("\n")[2]
    assert max(map(len, pieces)) <= 200


def test_a_users_text_is_there_the_next_day_and_is_never_deleted(tmp_path):
    def recording():
        return Recording(tmp_path, CorpusSettings(), None)

    recording().use_text("The first text.")
    recording().use_text("The second text.")
    assert recording().prompts().sentences == ["The second text."]
    with pytest.raises(UserError, match="holds no sentence"):
        recording().use_text("* * *")
    recording().use_text("")
    assert len(recording().prompts().sentences) == len(english_sentences())
    assert sorted(contents_of(tmp_path).values()) == [b"The first text.", b"The second text."]


def test_a_long_prompt_is_not_divided_within_a_number():
    sentence = f"{'word ' * 38}1，000 {'more ' * 10}words."
    prompts = script_prompts(sentence, Path("mine.txt"), FrontEnd(TextSettings()))
    assert prompts.sentences == [sentence]
