import numpy as np
import pytest
import scipy.signal
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from support import RATE, spoken

from inference.scoring.judges.distances import contours, distances
from inference.scoring.judges.naturalness import predicted_enjoyment, predicted_mos, rate_in_windows
from inference.scoring.judges.similarity import SpeakerEncoder, cosine
from inference.scoring.judges.words import character_errors, word_errors

words = st.lists(st.sampled_from(["a", "bee", "it's", "день"]), max_size=6)


def edit_distance(first, second):
    if not (first and second):
        return len(first) + len(second)
    kept = edit_distance(first[1:], second[1:]) + (first[0] != second[0])
    return min(kept, 1 + edit_distance(first[1:], second), 1 + edit_distance(first, second[1:]))


@given(words, words)
def test_word_errors_are_the_edit_distance(written, heard):
    text = "“" + ", ".join(written).upper().replace("'", "’") + "!”"
    assert word_errors(text, " ".join(heard)) == (edit_distance(written, heard), len(written))


def test_character_errors_need_no_spaces_and_keep_vowel_signs():
    assert character_errors("今天很好。", "今天 真好") == (1, 4)
    assert character_errors("किताब", "कताब") == (1, 5)


@pytest.mark.parametrize(
    ("language", "short", "spelt"),
    [
        ("en-us", "I have 5 cats.", "i have five cats"),
        ("en-us", "$18.75, or 50%", "eighteen dollars and seventy-five cents or fifty per cent"),
        ("en-us", "the 21st of May, 1547", "the twenty first of may fifteen forty seven"),
        ("en-us", "1,547 men", "one thousand five hundred and forty seven men"),
        ("en-us", "105 in room 101", "a hundred and five in room one oh one"),
        ("en-us", "at 6:00 p.m. in the 1990s", "at six pm in the nineteen nineties"),
        ("en-us", "Mr. Lee & Henry VIII", "mister lee and henry the eighth"),
        ("en-us", "-3.5°C", "minus three point five degrees celsius"),
        ("en-us", "12-15 km", "twelve to fifteen kilometers"),
        ("en-us", "$5 and 1,000", "5 dollars and 1000"),
        ("de", "am 4. Mai kam 1 Frau", "am vierten Mai kam eine Frau"),
        ("de", "5,50 € oder 3,5 %", "fünf Euro fünfzig oder drei Komma fünf Prozent"),
        ("de", "20° im Schatten", "zwanzig Grad im Schatten"),
        ("es", "a 20 mph", "a veinte millas por hora"),
        ("fr-fr", "1 mère", "une mère"),
        ("sv", "5 män", "fem män"),
        ("fr-fr", "le 1er, 80 000 €", "le premier, quatre-vingt mille euros"),
        ("ru", "2 книги, 3%", "две книги, три процента"),
        ("hi", "२५ लोग", "पच्चीस लोग"),
        ("bn", "২৫", "পঁচিশ"),
        ("cmn", "2024年有50%", "二零二四年有百分之五十"),
        ("tr", "IŞIK %5", "ışık yüzde beş"),
        ("jv", "٢٥", "25"),
    ],
)
def test_a_numeral_equals_its_words_on_either_side(language, short, spelt):
    for count in (word_errors, character_errors):
        assert count(short, spelt, language).wrong == count(spelt, short, language).wrong == 0


@pytest.mark.parametrize(
    ("written", "heard"),
    [("5", "6"), ("15", "fifty"), ("$5", "five"), ("$5", "£5"), ("1.5", "15"), ("-5", "five")],
)
def test_another_number_is_still_an_error(written, heard):
    assert word_errors(written, heard).wrong == 1


@given(st.text("0129 ,.:/-$%°kmI", max_size=24), st.sampled_from(["en", "de", "zu", "te", "x", ""]))
def test_any_text_equals_itself(text, language):
    assert word_errors(text, text, language).wrong == 0


def buzz(hertz, seconds=1.0):
    times = np.arange(int(seconds * RATE)) / RATE
    harmonics = np.arange(1, 7500 // hertz)[:, None]
    return (0.05 * np.sin(2 * np.pi * hertz * harmonics * times) / harmonics).sum(0)


def test_pitch_error_is_the_interval():
    _, cents = distances(contours(buzz(120), RATE), contours(buzz(180, 1.3), RATE))
    assert cents == pytest.approx(702, abs=5)


def test_distortion_is_the_rms_of_a_spectral_ripple():
    import librosa

    noise = np.random.default_rng(0).normal(0, 0.05, 16000)
    mels = librosa.hz_to_mel(np.fft.rfftfreq(16000, 1 / 16000)) / librosa.hz_to_mel(8000)
    gain = 10 ** (4 * np.cos(3 * np.pi * mels) / 20)
    rippled = np.fft.irfft(np.fft.rfft(noise) * gain)
    distortion, _ = distances(contours(noise, 16000), contours(rippled, 16000))
    assert distortion == pytest.approx(4 / np.sqrt(2), rel=0.05)


def test_level_silence_and_sample_rate_make_no_distance():
    audio = spoken("A thin fog hung over the harbour.")
    other = np.pad(0.3 * scipy.signal.resample_poly(audio, 2, 1), 2 * RATE)
    distortion, cents = distances(contours(audio, RATE), contours(other, 2 * RATE))
    assert distortion < 0.5
    assert cents < 5


def test_silence_has_no_pitch_error_and_breaks_no_score():
    silence = np.zeros(300, np.float32)
    assert np.isnan(distances(contours(silence, RATE), contours(buzz(120), RATE))[1])
    assert np.isfinite(SpeakerEncoder()(silence, RATE)).all()
    assert 1 <= predicted_mos([(silence, RATE)]).overall <= 5


def test_real_speakers_are_told_apart_at_any_level_and_noise_lowers_the_mos(speech):
    slt, bdl = (
        [soundfile.read(path, dtype="float32")[0] for path in sorted(folder.glob("wav/*"))[:2]]
        for folder in (speech / f"cmu_arctic/cmu_us_{name}_arctic" for name in ("slt", "bdl"))
    )
    encode = SpeakerEncoder()
    first = encode(slt[0], 16000)
    assert cosine(first, encode(slt[0] / 30, 16000)) > 0.999
    assert cosine(first, encode(slt[1], 16000)) > cosine(first, encode(bdl[0], 16000)) + 0.15
    noisy = slt[0] + np.random.default_rng(0).normal(0, slt[0].std() / 2, len(slt[0]))
    for rate in (predicted_mos, predicted_enjoyment):
        clean = rate([(slt[0], 16000)]).overall
        assert clean > rate([(noisy, 16000)]).overall + 0.5
        assert rate([(slt[0] / 30, 16000)]).overall == pytest.approx(clean, abs=0.01)


def test_rating_models_get_whole_windows_at_one_loudness_and_clips_get_their_ratings():
    loud, quiet = np.full(150, 0.5, np.float32), np.full(100, -0.01, np.float32)
    windows = []

    def share_of_first_clip(window):
        windows.append(window.numpy())
        return float((window > 0).float().mean())

    ratings = rate_in_windows([(loud, 16000), (quiet, 16000)], 100, share_of_first_clip)
    assert np.abs(windows) == pytest.approx(np.full((3, 100), abs(windows[0][0])))
    assert ratings.overall == pytest.approx((1 + 0.5 + 0.5) / 3)
    assert ratings.per_clip == pytest.approx([(100 * 1 + 50 * 0.5) / 150, 0.5])
