"""A first model of a script's phones, learnt from espeak-ng's reading of some of its phrases."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

import numpy as np

from data.audio.conversion import from_pcm16, resample
from data.audio.measurements import speech_bounds
from data.text import espeak
from data.text.front_ends import FrontEnd
from data.text.inventory import sounds_of
from data.text.multilingual import japanese
from data.text.pronunciations import bare, phones_of
from inference.read_aloud.features import CHANNELS, FRAME, RATE, SPEECH_DB, Encoder
from inference.read_aloud.phone_model import PhoneModel, Sums
from inference.read_aloud.script import PAUSE, STATES_PER_PHONE, Phrase, ScriptWord
from inference.read_aloud.search import aligned_states

_VARIANTS = ("", "+f3")  # a man's voice and a woman's
_PHONES = 2000  # about three minutes
_CONSIDERED_PHRASES = 600
_PAUSE_FRAMES = 10  # on each side of a phrase
_NOISE_DB = SPEECH_DB - 45
_ROUNDS = 4


def seed_means(
    phrases: Sequence[Phrase],
    first_states: Mapping[str, int],
    front_end: FrontEnd,
    encoder: Encoder,
) -> np.ndarray:
    """Each state's mean features, as `(states, CHANNELS)`."""
    lesson = [(phrase, variant) for phrase in _richest(phrases) for variant in _VARIANTS]
    sounds = [_spoken(phrase.text, variant, front_end) for phrase, variant in lesson]
    features = np.concatenate(list(encoder.states(sounds)))
    features -= features.mean(0)
    edges = accumulate(map(len, sounds), initial=0)
    pieces = [features[start:end] for start, end in pairwise(edges)]
    prior = np.zeros((1 + STATES_PER_PHONE * len(first_states), CHANNELS))
    model = None
    for _ in range(_ROUNDS):
        sums = Sums.empty(*prior.shape)
        for (phrase, _), piece in zip(lesson, pieces, strict=True):
            if model is None:
                states = _evenly_paced(phrase, len(piece), first_states)
            else:
                states, _ = aligned_states(phrase.words, model.scores(piece), first_states)
            sums.add(piece, states)
        model = PhoneModel.fitted(sums, prior)
    assert model is not None
    return model.means


def phrases_with_other_sounds(phrases: Sequence[Phrase], front_end: FrontEnd) -> list[Phrase]:
    """Words for the sounds that a short script lacks. Other speech would pass for it without."""
    present = {phone for phrase in phrases for phone in phrase.phones}
    language = front_end.language
    added = []
    for sound, text in sounds_of(front_end, language).items():
        if sound not in present:
            phones = [bare(phone) for phone in phones_of(text, language, front_end)]
            added.append(Phrase(text, 0, [ScriptWord(0, text, phones)], True))
    return added


def _richest(phrases: Sequence[Phrase]) -> list[Phrase]:
    """Chooses, one after another, the phrase whose phones have been heard least."""
    stride = len(phrases) // _CONSIDERED_PHRASES + 1
    remaining = [phrase for phrase in phrases if phrase.words]
    remaining = remaining[::stride]
    heard: Counter[str] = Counter()

    def novelty(phrase: Phrase) -> float:
        phones = phrase.phones
        return sum(1 / (1 + heard[phone]) for phone in set(phones)) / (len(phones) + 20)

    chosen = []
    while remaining and heard.total() * len(_VARIANTS) < _PHONES:
        chosen.append(max(remaining, key=novelty))
        remaining.remove(chosen[-1])
        heard.update(chosen[-1].phones)
    return chosen


def _spoken(text: str, variant: str, front_end: FrontEnd) -> np.ndarray:
    """`(frames, FRAME)`, with a pause on each side."""
    language = front_end.language_for(text, None)
    if front_end.is_multilingual and language == "ja":
        text = japanese.in_kana(text)  # espeak-ng has no kanji
    # Where it lacks the language, Indonesian gives Latin letters their commonest sounds.
    voice = language if espeak.has_voice(language) else "id"
    audio = resample(from_pcm16(espeak.speak(text, voice + variant)), espeak.SAMPLE_RATE, RATE)
    start, end = speech_bounds(audio, RATE)
    speech = audio[start:end] * 10 ** ((SPEECH_DB - 5) / 20) / max(audio[start:end].std(), 1e-4)
    pause = _PAUSE_FRAMES * FRAME
    padded = np.pad(speech, (pause, pause + -len(speech) % FRAME))
    noise = np.random.default_rng(0).normal(0, 10 ** (_NOISE_DB / 20), len(padded))
    return (padded + noise).astype(np.float32).reshape(-1, FRAME)


def _evenly_paced(phrase: Phrase, frames: int, first_states: Mapping[str, int]) -> np.ndarray:
    firsts = np.array([first_states[phone] for phone in phrase.phones])
    states = (firsts[:, None] + np.arange(STATES_PER_PHONE)).ravel()
    spoken_frames = frames - 2 * _PAUSE_FRAMES
    spread = states[np.arange(spoken_frames) * len(states) // spoken_frames]
    return np.pad(spread, _PAUSE_FRAMES, constant_values=PAUSE)
