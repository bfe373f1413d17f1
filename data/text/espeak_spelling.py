"""How espeak-ng's phonemes are written: as Piper writes them, and with every tone apart."""

import re
from collections.abc import Iterator
from itertools import chain, pairwise, repeat
from typing import NamedTuple

from data.text import espeak
from utils.errors import UserError
from utils.settings import TextSettings

# espeak-ng 1.52 spells a linking glide and a flap by the sound before them, and Piper's later
# build does not. For each one's name and IPA, Piper's IPA.
_IN_PIPER = {(";", ""): "ʲ", ("*", "r"): "ɾ"}
# A Mandarin vowel's name ends in its pitch contour, of which the IPA keeps only the first digit.
# So tones 1 and 4, which are 55 and 51, would be one symbol. Any other contour is the neutral tone.
_MANDARIN_TONES = {"55": "1", "35": "2", "214": "3", "21": "3", "51": "4", "53": "4"}
_NEUTRAL_TONE = "5"
_CONTOUR = re.compile(r"(?:214|[1-5]{2})$")
_LOSES_TONES = {"th": "Thai", "my": "Burmese", "shn": "Shan"}


class _Phoneme(NamedTuple):
    name: str
    ipa: str


class Spelling(NamedTuple):
    """How one language's phonemes are written."""

    language: str
    like_piper: bool
    numbers_tones: bool
    reading: int  # `text.reading`

    def clauses(self, text: str) -> list[espeak.Clause]:
        """Like `espeak.clauses`, in this spelling."""
        if not (self.like_piper or self.numbers_tones):
            return espeak.clauses(text, self.language)
        in_ipa = espeak.clauses(text, self.language, espeak.DIVIDED_IPA)
        by_name = espeak.clauses(text, self.language, espeak.DIVIDED_NAMES)
        clauses = []
        for clause, named in zip(in_ipa, by_name, strict=True):
            # At a sign that it has no name for, espeak-ng may repeat stale sounds, and other ones
            # in each reading. Sounds that then lack a name stay as they are.
            names = chain(named.phonemes.split(" "), repeat(""))
            words = zip(names, clause.phonemes.split(" "), strict=False)
            phonemes = " ".join("".join(self._spelt(_paired(*word))) for word in words)
            clauses.append(clause._replace(phonemes=phonemes))
        return clauses

    def _spelt(self, word: list[_Phoneme]) -> Iterator[str]:
        is_german = espeak.voice_name(self.language) == "de"
        for phoneme, following in pairwise([*word, _Phoneme("", "")]):
            if self.numbers_tones and (contour := _CONTOUR.search(phoneme.name)):
                yield phoneme.ipa[:-1] + _MANDARIN_TONES.get(contour[0], _NEUTRAL_TONE)
            elif not self.like_piper:
                yield phoneme.ipa
            elif is_german and phoneme.name == "r" and phoneme.ipa in ("r", "ɾ"):
                yield "r" if espeak.is_vowel(following.name) else "ɾ"
            else:
                yield _IN_PIPER.get(phoneme, phoneme.ipa)


def spelling_of(language: str, settings: TextSettings) -> Spelling:
    """Refuses a language that espeak-ng lacks, or whose tones it loses."""
    voice = espeak.voice_name(language)
    needs_tones = language not in settings.raw_tones
    if needs_tones and voice in _LOSES_TONES:
        raise UserError(
            f"text.language: espeak-ng's '{language}' loses the tones of {_LOSES_TONES[voice]}, "
            "so that different words would sound the same. Set text.phonemizer to characters."
        )
    numbers_tones = needs_tones and voice.startswith("cmn")
    return Spelling(language, settings.piper_spelling, numbers_tones, settings.reading)


def _paired(word_by_name: str, word_in_ipa: str) -> list[_Phoneme]:
    names = word_by_name.split(espeak.DIVIDER)
    phonemes = []
    for ipa in word_in_ipa.split(espeak.DIVIDER):
        phonemes.append(_Phoneme(names.pop(0) if names else "", ipa))
        # In IPA, a length, an aspiration or a palatalisation is not divided from its sound.
        while names and (names[0].startswith((":", "#")) or (names[0] == ";" and "ʲ" in ipa)):
            names.pop(0)
    return phonemes
