"""Checks that the transcripts are in the language and the writing that the front end reads."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import py3langid

from data.clips import Clip
from data.layouts.cells import sample_of
from data.text.languages import language_family
from utils.settings import TextSettings

# Letters and marks of the IPA that none of espeak-ng's languages is spelled with.
_IPA_LETTER = re.compile("[ɐɑɒɕɖɘɚɜɝɟɡɤɦɨɪɫɭɯɰɳɴɵɸɹɻɽɾʀʁʂʃʈʉʊʋʌʎʏʐʑʒʔʝʲːᵻ]")
# Written in one sentence, so they count as one script.
_EAST_ASIAN = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HANGUL")
# These make up a fifth of English prose, and next to nothing of any other.
_COMMON_IN_ENGLISH = re.compile(
    r"(?i)\b(the|and|you|your|that|this|with|have|his|she|they|it|not|from|were|would|what|there)\b"
)
_CLEARLY_ENGLISH = 0.08  # their share of the words
_WORDS_IN_A_SENTENCE = 3
# By how much another language must be likelier, in nats. Two German sentences give more than this,
# and a short English one that is full of borrowed words gives less.
_CLEAR_MARGIN = 30
_CLOSE_RELATIVES = 3  # Bosnian, Croatian and Serbian cannot be told apart


def phonemizer_fault(clips: Sequence[Clip], text: TextSettings) -> str | None:
    """Why the phonemiser does not suit the corpus, if it fails on most of the clips."""
    unreadable = [clip for clip in clips if _unreadable(clip, text)]
    if 2 * len(unreadable) > len(clips):
        first = unreadable[0]
        return (
            f"{_reader(first, text)} cannot read {len(unreadable):,} of {len(clips):,} "
            f"transcripts, such as {_unreadable(first, text)[:10]!r} in {first.row.source}, line "
            f"{first.row.line}. Set text.language to their language, or text.phonemizer to "
            "multilingual for Japanese and Mandarin, to characters for other writing and for IPA, "
            "or to none if a space follows every phone."
        )
    foreign = [clip.row for clip in clips if _is_marked_foreign(clip, text)]
    if 2 * len(foreign) > len(clips):
        return (
            f"{foreign[0].source} gives its language as '{foreign[0].language}', but text.language "
            f"is '{text.language}'. Set text.language, or add to text.other_languages."
        )
    return None


def assumed_language_fault(clips: Sequence[Clip], text: TextSettings) -> str | None:
    """Why a language that nobody chose is wrong, if a corpus is clearly in another."""
    assumed = language_family(text.language)
    by_corpus = defaultdict(list)
    for clip in clips:
        is_marked_so = language_family(clip.row.language or "") == assumed
        if language_family(clip.language) == assumed and not is_marked_so:
            by_corpus[clip.cache].append(clip.row)
    for rows in by_corpus.values():
        if fault := unset_language_fault(
            [row.spoken for row in sample_of(rows)], rows[0].source, text
        ):
            return fault
    return None


def unset_language_fault(texts: Sequence[str], source: Path, text: TextSettings) -> str | None:
    """`assumed_language_fault` for some of the texts in the file `source`."""
    if "language" in text.model_fields_set or text.phonemizer not in ("espeak", "multilingual"):
        return None
    found = other_language(texts, language_family(text.language))
    return found and (
        f"The transcripts in {source} seem to be in the language '{found}', but "
        f"text.language is not set, so they would be read as '{text.language}'.\n"
        f"Name their language, as in --set text.language={found}. If '{text.language}' is "
        f"right, add --set text.language={text.language}. If they are phones, set "
        "text.phonemizer to characters, or to none if a space follows every phone."
    )


def other_language(texts: Sequence[str], assumed: str) -> str | None:
    """The code of the texts' language, if it is clearly not the `assumed` one.

    Names, and lists of single words, say nothing about how they are pronounced, and are left out.
    """
    sentences = [(text.lower() if text.isupper() else text).split() for text in texts]
    words = [word for words in sentences if len(words) >= _WORDS_IN_A_SENTENCE for word in words]
    prose = " ".join(word for word in words if word == word.lower())
    english_words = _COMMON_IN_ENGLISH.findall(" ".join(words))
    # This spares most corpora the second that the identifier takes to load.
    if not prose or (assumed == "en" and len(english_words) >= _CLEARLY_ENGLISH * len(words)):
        return None
    scores: dict[str, float] = dict(py3langid.rank(prose))
    del scores["zxx"]  # numbers and codes
    likeliest = list(scores)[:_CLOSE_RELATIVES]
    if assumed not in scores or assumed in likeliest:
        return None
    return likeliest[0] if scores[likeliest[0]] - scores[assumed] > _CLEAR_MARGIN else None


class LanguageCheck:
    """Finds the clips that would be read by the rules of another language than theirs."""

    def __init__(self, clips: Sequence[Clip], text: TextSettings) -> None:
        self._text = text
        scripts: dict[str, Counter[str]] = defaultdict(Counter)
        for clip in clips:
            if not clip.text["unreadable"] and (script := _script(clip.row.spoken)):
                scripts[clip.language][script] += 1
        self._usual_script = {
            language: counts.most_common(1)[0][0] for language, counts in scripts.items()
        }

    def fault_of(self, clip: Clip) -> str | None:
        text = self._text
        if letters := _unreadable(clip, text):
            return f"unknown symbols: {_reader(clip, text)} cannot read {letters[:20]!r}"
        if _is_marked_foreign(clip, text):
            return (
                f"other language: marked '{clip.row.language}', but it would be read as "
                f"'{clip.language}'; add it to text.other_languages"
            )
        if text.phonemizer != "espeak" or not clip.language:
            return None
        script = _script(clip.row.spoken)
        usual = self._usual_script.get(clip.language)
        # Serbian, for one, is read in either of these without a switch.
        is_native = script in ("LATIN", "CYRILLIC") and not clip.text["switches_language"]
        if script and script != usual and not is_native:
            return (
                f"other language: its script is {script.title()}, unlike the rest; name its "
                "language in the list, and add that to text.other_languages"
            )
        return None


def _script(text: str) -> str | None:
    """The script of most of the text's letters, by its name in Unicode."""
    if text.isascii():
        return "LATIN" if any(map(str.isalpha, text)) else None
    scripts = Counter(_script_of_letter(letter) for letter in text if letter.isalpha())
    return scripts.most_common(1)[0][0] if scripts else None


@cache
def _script_of_letter(letter: str) -> str:
    plain = unicodedata.normalize("NFKC", letter)[0]
    script = re.split("[ -]", unicodedata.name(plain, "UNKNOWN"))[0]
    return "EAST ASIAN" if script in _EAST_ASIAN else script


def _unreadable(clip: Clip, text: TextSettings) -> str:
    """The words that the front end would mangle. espeak-ng says the names of the IPA's letters."""
    unreadable: str = clip.text["unreadable"]
    spoken = clip.row.spoken
    if unreadable or text.phonemizer != "espeak" or not clip.language or spoken.isascii():
        return unreadable
    return " ".join(filter(_IPA_LETTER.search, spoken.split()))


def _reader(clip: Clip, text: TextSettings) -> str:
    phonemizer = "espeak-ng" if text.phonemizer == "espeak" else "the multilingual front end"
    return f"{phonemizer}'s '{clip.language}'"


def _is_marked_foreign(clip: Clip, text: TextSettings) -> bool:
    if clip.row.language is None or not clip.language or text.phonemizer != "espeak":
        return False
    marked = language_family(clip.row.language)
    # Only two-letter codes are compared: a name such as "english" says nothing certain.
    return len(marked) == 2 and marked != language_family(clip.language)
