"""The accents that mark stress in Cyrillic, as in за́мок and замо́к, which espeak-ng passes over."""

import re
from collections.abc import Callable
from functools import lru_cache

from data.text import espeak

_VOICES = ("ru", "uk", "be", "bg")
# Russian vowels change with the stress. For a letter and the name of the phoneme that espeak-ng
# gave it, these are its phonemes with stress and without.
_STRESSED = {
    ("а", "V"): "A",
    ("а", "a"): "A",
    ("а", "a#"): "A",
    ("я", "a"): "A",
    ("о", "V"): "o",
    ("е", "i"): "e",
    ("е", "I"): "e",
    ("е", "y"): "E",
    ("и", "I"): "i",
}
_UNSTRESSED = {
    ("а", "A"): "V",
    ("а", "a"): "V",
    ("я", "A"): "V",
    ("о", "o"): "V#",
    ("о", "V"): "V#",
    ("е", "e"): "i",
    ("е", "E"): "y",
    ("э", "E"): "E2",
}
_VOWEL_LETTERS = "аеёиоуыэюяієї"
_ACCENT = re.compile("[\u0300\u0301]")
_WORD = re.compile("[а-яёієїґў\u0300\u0301]+(?:['’ʼ][а-яєї\u0300\u0301]+)?", re.IGNORECASE)
_PHONEME_INPUT = re.compile(r"\[\x02[^]]*\]\]")
# espeak-ng cuts a long clause at any sign, even within a word's phonemes.
_SHORT_CLAUSES = re.compile(r"(?:.*?[^,.!?]{150}\S*\s+|.+)", re.DOTALL)


def stressed_clauses(
    text: str, language: str, clauses_of: Callable[[str], list[espeak.Clause]]
) -> list[espeak.Clause]:
    """The `clauses_of` a text, with each accented word given to espeak-ng as phonemes."""
    if not (_ACCENT.search(text) and espeak.voice_name(language) in _VOICES):
        return clauses_of(text)
    accented_words = []

    def as_phonemes(word: re.Match[str]) -> str:
        if not _ACCENT.search(word[0]):
            return word[0]
        names = _stressed_names(word[0].lower(), espeak.voice_name(language))
        if not names:
            return _ACCENT.sub("", word[0])
        accented_words.append(word[0])
        return f"[\x02{names}]]"

    parts = (_WORD.sub(as_phonemes, part) for part in _SHORT_CLAUSES.findall(text))
    return [
        clause._replace(text=_PHONEME_INPUT.sub(lambda _: accented_words.pop(0), clause.text))
        for part in parts
        for clause in clauses_of(part)
    ]


@lru_cache(maxsize=50_000)
def _stressed_names(word: str, voice: str) -> str | None:
    """The names of a word's phonemes; `None` if it has no stressed vowel to tell from others."""
    vowel_letters = _VOWEL_LETTERS + "ъ" if voice == "bg" else _VOWEL_LETTERS
    vowels = re.findall(f"([{vowel_letters}])([\u0300\u0301]?)", word)
    # An acute accent marks the main stress. Beside one, a grave accent marks a lesser stress.
    accents = [accent for _, accent in vowels]
    main_accent = max(accents, default="")
    reading = espeak.clauses(_ACCENT.sub("", word), voice, espeak.DIVIDED_NAMES)[0].phonemes
    names = [name.lstrip("',") for name in reading.split() if name != "@-"]
    places = [place for place, name in enumerate(names) if espeak.is_vowel(name)]
    if not main_accent or len(places) != len(vowels):
        return None
    stressed = places[accents.index(main_accent)]
    edges = (0, len(names) - 1)
    for place, (letter, _) in zip(places, vowels, strict=True):
        if voice == "ru":
            names[place] = _russian_vowel(letter, names[place], place == stressed, place in edges)
    names[stressed] = "'" + names[stressed]
    return "".join(f"{name}|" for name in names)


def _russian_vowel(letter: str, name: str, is_stressed: bool, is_at_edge: bool) -> str:
    if is_stressed:
        return _STRESSED.get((letter, name), name)
    if letter == "а" and is_at_edge:
        return "a#"
    return _UNSTRESSED.get((letter, name), name)
