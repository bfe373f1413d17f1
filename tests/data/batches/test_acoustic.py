"""What an acoustic model gets of a clip: marked phones, pitch, and durations from TextGrids."""

import shutil
from functools import partial
from itertools import accumulate

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from support import write_corpus

from data.audio.pitch import track_pitch
from data.batches.acoustic import tokens_of, with_tokens
from data.batches.phones import words_of
from data.batches.plan import BatchPlan
from data.quality.checks import prepare_clips
from data.text.front_ends import FrontEnd
from data.text.marked_phones import marked_phones
from data.text.pronunciations import Pronunciation, pronunciations
from data.textgrid_durations import TextGridDurations, phone_spans
from data.textgrid_reading import read_textgrid
from data.textgrids import Interval, TextGrid, write_textgrid
from training.durations import with_durations
from utils.errors import UserError
from utils.settings import USUAL_MELS, CorpusSettings, TextSettings

RATE = USUAL_MELS.sample_rate
CONFIG = CorpusSettings(audio=USUAL_MELS)


def written(text, **settings):
    front_end = FrontEnd(TextSettings(**settings))
    language = front_end.language
    tokens = marked_phones(text, language, front_end, pronunciations(text, language, front_end))
    return " ".join(symbol + mark for symbol, mark in tokens)


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("Oh; is it?!", {}, "<start> oʊˈ <gap>, ɪ z <gap> ɪ t <end>?"),
        ('"No." Go', {}, "<start> n oʊˈ <gap>. ɡ oʊˈ <end>"),
        ("a b\n\nc!", {"phonemizer": "characters"}, "<start> a <gap> b <gap>. c <end>!"),
        ("HH sp AY1 .", {"phonemizer": "none"}, "<start> HH <gap>, AY1 <end>."),
        (
            "妈，马。",
            {"phonemizer": "multilingual", "language": "zh"},
            "<start> m<tone 1> a<tone 1> <gap>, m<tone 3> a<tone 3> <end>.",
        ),
    ],
)
def test_stress_tones_and_punctuation_become_marks(text, settings, expected):
    assert written(text, **settings) == expected


@pytest.mark.parametrize("level", [0.5, 0.002])
def test_pitch_follows_a_glide_and_bridges_silence(level):
    truth = np.geomspace(90, 300, 2 * RATE)
    phase = 2 * np.pi * truth.cumsum() / RATE
    signal = level / 3 * sum(np.sin(n * phase) / n for n in range(1, 12))
    signal[80 * 256 : 100 * 256] = 0
    pitch, voiced = track_pitch(signal.astype(np.float32), USUAL_MELS)
    assert len(pitch) == len(signal) // 256
    assert voiced[5:75].all()
    assert not voiced[84:96].any()
    np.testing.assert_allclose(pitch[5:-5], truth[128::256][: len(pitch)][5:-5], rtol=0.03)


@pytest.mark.parametrize("samples", [256, RATE])
def test_a_clip_without_a_voice_has_a_finite_pitch(samples):
    pitch, voiced = track_pitch(np.random.default_rng(0).normal(0, 0.1, samples), USUAL_MELS)
    assert (pitch > 0).all()
    assert not voiced.any()


def test_pitch_agrees_with_praat_on_real_speech(speech):
    import parselmouth

    errors, agreed = [], []
    for path in sorted((speech / "LJSpeech-1.1/wavs").iterdir())[:3]:
        signal, _ = soundfile.read(path, dtype="float32")
        pitch, voiced = track_pitch(signal, USUAL_MELS)
        praat = parselmouth.Sound(signal, RATE).to_pitch(0.005)
        praat_pitch = np.array(
            [praat.get_value_at_time((frame + 0.5) * 256 / RATE) for frame in range(len(pitch))]
        )
        errors += list(np.abs(1200 * np.log2(pitch / praat_pitch))[voiced & (praat_pitch > 0)])
        agreed += list(voiced == (praat_pitch > 0))
    assert np.median(errors) < 20
    assert np.mean(agreed) > 0.85


def grid_of(**words):
    """Each phone lasts 0.1 s, and a pause as long follows each word."""
    tiers = {"words": [], "phones": []}
    time = 0
    for word, phones in words.items():
        start = time
        for phone in phones.split():
            tiers["phones"].append(Interval(time / 10, (time + 1) / 10, phone))
            time += 1
        tiers["words"].append(Interval(start / 10, time / 10, word))
        time += 1
    return TextGrid(time / 10, tiers)


def transcript(**words):
    return [Pronunciation(word, phones.split()) for word, phones in words.items()]


def test_another_alphabets_phones_lend_their_times():
    grid = grid_of(her="HH ER0", cat="K AE1 T", zork="spn")
    spans, respelt = phone_spans(transcript(Her="h ɜː ɹ", cat="k ˈæ t", Zork="z ɔː k"), grid, "ann")
    assert respelt == ["Her", "Zork"]
    assert spans[3:6] == [(0.3, 0.4), (0.4, 0.5), (0.5, 0.6)]
    assert [spans[0], spans[2][1]] == [pytest.approx((0, 0.1)), 0.2]
    assert (spans[6][0], spans[8][1]) == (0.7, 0.8)
    assert all(end > start for start, end in spans)


def test_a_number_matches_its_words_but_other_words_are_refused():
    grid = grid_of(top="T AA P", twenty="T W EH N IY", one="W AH N")
    spans, _ = phone_spans(transcript(top="t ɑ p", **{"21": "t w ɛ n i w ʌ n"}), grid, "ann")
    assert spans[-1] == (1.2, 1.3)
    with pytest.raises(UserError, match="it has 'twenty one' where the transcript has 'cats'"):
        phone_spans(transcript(top="t ɑ p", cats="k æ t s"), grid, "ann")
    with pytest.raises(UserError, match="it has 'twenty' where the transcript has ''"):
        phone_spans(transcript(top="t ɑ p", one="w ʌ n"), grid, "ann")


def prepared(corpus):
    front_end = FrontEnd(CONFIG.text)
    return with_tokens(front_end, prepare_clips([corpus], CONFIG, front_end))


def test_each_fault_of_a_textgrid_rejects_its_clip_by_name(tmp_path):
    clips = prepared(write_corpus(tmp_path / "corpus", clips=5))
    folder = tmp_path / "grids"
    (folder / "speaker").mkdir(parents=True)
    for clip, stretch in zip(clips.clips[:4], (1, 1, 1, 2), strict=True):
        phones = [phone for word in words_of(clip) for phone in word.phones]
        tier = [Interval(0.03 * n, 0.03 * n + 0.03, phone) for n, phone in enumerate(phones, 1)]
        tier = [Interval(round(start, 2), round(end, 2), label) for start, end, label in tier]
        grid = TextGrid(stretch * clip.seconds, {"phones": tier})
        write_textgrid(folder / "speaker" / f"{clip.row.id}.TextGrid", grid)
    (folder / "speaker/clip1.TextGrid").write_text("File type")
    shutil.copytree(folder / "speaker", folder / "copy", ignore=shutil.ignore_patterns("*[013].*"))
    result = TextGridDurations(folder, USUAL_MELS).added_to(clips)
    (kept,) = result.clips
    assert len(kept.text["durations"]) == len(tokens_of(kept))
    assert sum(kept.text["durations"]) == kept.samples // 256
    assert kept.text["durations"][:3] == [3, 2, 3]
    expected = ["clip1.TextGrid is no whole", "just one clip2", "and its audio", "just one clip4"]
    for rejection, words in zip(result.rejections, expected, strict=True):
        assert words in rejection.reason


def test_mfas_textgrids_time_espeaks_words(speech):
    folder = speech / "LJSpeech-1.1"
    result = TextGridDurations(folder / "TextGrid", USUAL_MELS).added_to(prepared(folder))
    assert len(result.clips) == 100, result.rejections
    for clip in result.clips:
        durations, tokens = clip.text["durations"], tokens_of(clip)
        assert min(durations) >= 0
        assert sum(durations) == clip.samples // 256
        ends = zip(tokens[:-1], accumulate(durations), strict=False)
        word_starts = {end for token, end in ends if token.symbol in ("<start>", "<gap>")}
        words = read_textgrid(folder / f"TextGrid/{clip.row.id}.TextGrid").tier("words")
        mfa_starts = {round(word.start * USUAL_MELS.frame_rate) for word in words if word.label}
        assert len(mfa_starts & word_starts) >= 0.7 * len(mfa_starts)


def test_a_quickly_fitted_aligner_finds_mfas_boundaries(speech):
    folder = speech / "LJSpeech-1.1"
    clips = prepared(folder)
    from_mfa = TextGridDurations(folder / "TextGrid", USUAL_MELS).added_to(clips).clips
    fitted = with_durations(clips.clips, CONFIG, steps=150)

    def boundaries(timed_clips):
        return np.concatenate([np.cumsum(clip.text["durations"]) for clip in timed_clips])

    assert np.mean(np.abs(boundaries(fitted) - boundaries(from_mfa)) <= 2) > 0.7


@given(
    st.lists(st.tuples(st.floats(0.5, 9), st.sampled_from("abc")), min_size=8, max_size=60),
    st.integers(1, 4),
    st.sampled_from([(3, None), (None, 12.0)]),
    st.booleans(),
)
def test_batches_by_speaker_divide_every_clip_among_the_processes(clips, processes, size, grouped):
    seconds, speakers = zip(*clips, strict=True)
    options = {"batch_size": size[0], "batch_seconds": size[1], "group_by_length": grouped}
    plan = partial(BatchPlan, seconds, **options, batches_per_step=processes, seed=1)
    batches = plan(speakers=speakers).batches(1)
    assert all(len({speakers[index] for index in batch}) == 1 for batch in batches)
    assert len(batches) % processes == 0
    drawn = sorted(index for batch in batches for index in batch)
    assert set(drawn) == set(range(len(clips)))
    assert len(drawn) == len(clips) or len(drawn) == len(batches)  # repeats only as a last resort
    assert plan(speakers=speakers).digest() != plan().digest()
