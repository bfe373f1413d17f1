"""Which clips validate, and how a run knows its clips again."""

import io
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import soxr
from support import RATE, spoken

from data.audio.fingerprints import FingerprintIndex, fingerprint
from data.cache import Entry
from data.clip_history import ClipHistory, digest_of
from data.clips import Clip
from data.demo import SENTENCES
from data.held_out import differs_from_before, split
from data.rows import Row
from data.speakers import speaker_with_most_speech
from utils.settings import DatasetSettings

CONFIG = SimpleNamespace(validate_every=500, dataset_params=DatasetSettings())


def clip(name, take, speaker="one", file=None, span=None, seconds=2.0, text="a"):
    """A clip whose sound is known by the number `take`."""
    facts = {"fingerprint": np.random.default_rng(take).bytes(32).hex(), "loudness": -23}
    facts |= {"seconds": seconds, "recorded_seconds": seconds, "samples": int(RATE * seconds)}
    row = Row(name, Path(file or name), text, Path(), 0, speaker, span=span)
    return Clip(row, Path(), Entry(facts, None), {"sentences": [text]})


def corpus_of(count):
    return [clip(f"c{number}", number) for number in range(count)]


def ids(clips):
    return {clip.row.id for clip in clips}


def new_split(clips, val_data=()):
    return split([clips], val_data, CONFIG, ClipHistory())


def history_after(train, val):
    digests = [digest_of(clip, "train") for clip in train]
    return ClipHistory(digests + [digest_of(clip, "held_out") for clip in val])


@pytest.mark.parametrize(
    ("count", "held"), [(1, 0), (2, 1), (10, 1), (60, 6), (150, 8), (5000, 64)]
)
def test_enough_clips_are_held_out(count, held):
    train, val = new_split(corpus_of(count))
    assert (len(train), len(val)) == (count - held, held)
    assert not ids(train) & ids(val)


def test_runs_on_a_grown_corpus_hold_out_the_same_clips():
    clips = corpus_of(1500)
    assert ids(new_split(clips[::-1])[1]) & ids(clips[:1000]) == ids(new_split(clips[:1000])[1])


def test_a_speaker_keeps_a_clip_to_train_on():
    clips = [clip(f"c{number}", number, str(min(number, 30))) for number in range(32)]
    (held,) = new_split(clips)[1]
    assert held.row.speaker == "30"


def test_copies_of_a_held_out_clip_do_not_train():
    train, val = new_split([clip(f"c{number}", number // 2) for number in range(60)])
    trained, validated = ({int(name[1:]) // 2 for name in ids(side)} for side in (train, val))
    assert (len(trained), len(validated)) == (24, 6)
    assert not trained & validated
    assert new_split([clip("a", 0), clip("copy", 0)])[1] == []


@pytest.mark.parametrize(("seconds", "nearest"), [(2.0, 1), (3.0, 2)])
def test_spans_that_overlap_a_held_out_one_do_not_train(seconds, nearest):
    starts = range(0, 120, 2)
    clips = [clip(str(at), at, file="talk", span=(at, None), seconds=seconds) for at in starts]
    train, val = new_split(clips)
    assert min(abs(int(a) - int(b)) for a in ids(train) for b in ids(val)) == 2 * nearest


def test_val_data_leaves_training_unless_it_has_trained():
    clips = corpus_of(5)
    val_data = [clip("renamed", 3), clip("c0", 99, file="elsewhere")]
    train, val = new_split(clips, val_data)
    assert (ids(train), val) == ({"c0", "c1", "c2", "c4"}, val_data)
    assert split([clips], val_data, CONFIG, history_after(clips, [])) == (clips, val_data[1:])


def test_a_continued_run_validates_on_the_clips_that_it_began_with():
    train, val = new_split(corpus_of(60))
    history = history_after(train, val)
    renamed = [clip(f"new_c{number}", number) for number in range(600)]
    _, val_now = split([renamed], [], CONFIG, history)
    assert ids(val_now) == {f"new_{name}" for name in ids(val)}
    assert not differs_from_before(val_now, history)
    assert differs_from_before(val[1:], history)
    mended = clip(val[0].row.id, int(val[0].row.id[1:]), text="b")
    assert differs_from_before([mended, *val[1:]], history)
    assert split([train], [], CONFIG, history) == (train, [])


def test_the_default_speaker_has_the_most_speech():
    clips = [clip("a", 0, "ann"), clip("b", 1, "ann"), clip("c", 2, "bob", seconds=9)]
    assert speaker_with_most_speech(clips, ["absent", "ann", "bob"]) == 2


def as_mp3(audio):
    file = io.BytesIO()
    soundfile.write(file, audio, RATE, format="MP3")
    return soundfile.read(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize(
    "mend",
    [
        lambda audio: (audio[: -RATE // 20], RATE),
        lambda audio: (np.pad(audio, RATE), RATE),
        lambda audio: (0.1 * soxr.resample(audio, RATE, 8000), 8000),
        as_mp3,
    ],
    ids=["trimmed", "padded", "resampled", "compressed"],
)
def test_a_fingerprint_knows_a_mended_take_and_no_other(mend):
    takes = [spoken(text) for text in SENTENCES[:8]]
    index = FingerprintIndex([fingerprint(take, RATE) for take in takes])
    found = [index.copies_of(fingerprint(*mend(take))) for take in takes]
    assert found == [[number] for number in range(8)]
