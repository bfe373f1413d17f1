"""Chooses what a voice says in place of a symbol that its table lacks."""

import math
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from data.text.symbols import SymbolTable
from utils.console import logger
from utils.errors import UserError, some_of

# The IPA's charts. A dot is an empty cell. Columns run from the lips to the glottis, and each
# manner has a voiceless row and a voiced one.
_CONSONANT_ROWS = {
    "plosive": ("p..t.ʈckq.ʔ", "b..d.ɖɟɡɢ.."),
    "nasal": ("...........", "mɱ.n.ɳɲŋɴ.."),
    "trill": ("...........", "ʙ..r....ʀ.."),
    "tap": ("...........", ".ⱱ.ɾ.ɽ....."),
    "fricative": ("ɸfθsʃʂçxχħh", "βvðzʒʐʝɣʁʕɦ"),
    "approximant": ("ʍ..........", "wʋ.ɹ.ɻjɰ..."),
    "lateral": ("...ɬ.......", "...l.ɭʎʟ..."),
}
# From close to open. Columns run from front to back, first unrounded and then rounded.
_VOWEL_ROWS = (
    ("iɨɯ", "yʉu"),
    ("ɪᵻ.", "ʏ.ʊ"),
    ("eɘɤ", "øɵo"),
    (".ə.", "..."),
    ("ɛɜʌ", "œɞɔ"),
    ("æɐ.", "..."),
    ("a.ɑ", "ɶ.ɒ"),
)
# Sounds that the charts lack, each with the chart's sound that is most like it.
_LIKE = dict(zip("ɚɝɫɮɕʑɥɧgɓɗɠɺ", "əɜllʃʒjʃɡbdɡɾ", strict=True))
# Manners that listeners take for each other, as they take a tap for a quick d.
_RELATED_MANNERS = ({"tap", "trill", "approximant"}, {"tap", "plosive"}, {"plosive", "fricative"})
# One step of place, or two of height, is 1. A farther sound would make another word.
_MAX_DISTANCE = 2.0

# Letters and marks that Unicode does not decompose, in the plain spelling that stands for each.
_PLAIN_SPELLINGS = {
    "ß": "ss",
    "æ": "ae",
    "œ": "oe",
    "ø": "o",
    "ł": "l",
    "đ": "d",
    "ı": "i",
    **dict.fromkeys("’‘ʼ", "'"),
    **dict.fromkeys(";:—–、،؛", ","),
    **dict.fromkeys("…!?。।؟", "."),
}
_MODIFIERS = "ˈˌːˑʲʰʷˤ˞"  # of stress, length and colour


class _Sound(NamedTuple):
    manner: str  # or "vowel"
    position: tuple[float, ...]  # a consonant's place and voicing; a vowel's height, depth and lips


_SOUNDS = {
    letter: _Sound(manner, (place, voicing))
    for manner, rows in _CONSONANT_ROWS.items()
    for voicing, row in enumerate(rows)
    for place, letter in enumerate(row)
    if letter != "."
} | {
    letter: _Sound("vowel", (height / 2, depth * 0.75, rounding * 0.75))
    for height, rows in enumerate(_VOWEL_ROWS)
    for rounding, row in enumerate(rows)
    for depth, letter in enumerate(row)
    if letter != "."
}


def stands_for_speech(sign: str) -> bool:
    """Whether leaving a character out would lose a sound or a word, as it would for 5 or $."""
    if sign in _MODIFIERS or "\u0300" <= sign <= "\u036f":  # the latter are accents
        return False
    category = unicodedata.category(sign)
    is_operator = category == "Sm" and sign not in "~～|｜<>"
    return category[0] in "LMN" or category == "Sc" or is_operator or sign in "%‰&@°"


def nearest_symbols(symbol: str, table: SymbolTable, phonemizer: str) -> list[str] | None:
    """The table's symbols to say for `symbol`: `[]` for a mere mark, and `None` if none fits."""
    if symbol in table:
        return [symbol]
    if phonemizer in ("none", "multilingual") and any(map(stands_for_speech, symbol)):
        return None  # the letters of such a phone's name say nothing of its sound
    if symbol[1:] and symbol[:-1] in table and not stands_for_speech(symbol[-1]):
        return [symbol[:-1]]  # a phone such as tʃʲ stays whole
    nearest = []
    for sign in symbol:
        substitutes = _substitutes(sign, table, phonemizer)
        if substitutes is None:
            return None
        nearest += substitutes
    return nearest


def substitutions(
    symbols: Iterable[str], table: SymbolTable, phonemizer: str
) -> dict[str, list[str]]:
    """`nearest_symbols` for each symbol that the table lacks. Refuses a sound that has none."""
    found = {}
    unspeakable = []
    for symbol in sorted({symbol for symbol in symbols if symbol not in table}):
        nearest = nearest_symbols(symbol, table, phonemizer)
        if nearest is None:
            unspeakable.append(repr(symbol))
        else:
            found[symbol] = nearest
    if unspeakable:
        raise UserError(
            f"The model cannot say {some_of(unspeakable, 20)}, nor anything like it. Write numbers "
            "and signs as words, and respell other words in the text or with --dictionary."
        )
    if found:
        pairs = (f"{symbol!r} as {''.join(found[symbol]) or 'nothing'}" for symbol in found)
        logger.warning(f"The model lacks some symbols, and reads {some_of(pairs, 20)}.")
    return found


def _substitutes(sign: str, table: SymbolTable, phonemizer: str) -> list[str] | None:
    if sign in table:
        return [sign]
    if phonemizer == "espeak" and _sound_of(sign):
        return _nearest_phone(sign, table)
    if sign in _MODIFIERS:  # Unicode would turn the small ones into whole letters
        return []
    plain = _PLAIN_SPELLINGS.get(sign) or unicodedata.normalize("NFKD", sign)
    if plain != sign:
        return nearest_symbols(plain, table, phonemizer)
    return None if stands_for_speech(sign) else []


def _nearest_phone(letter: str, table: SymbolTable) -> list[str] | None:
    """A table of whole phones may hold a vowel only as a long one, or within a diphthong."""

    def distance(phone: str) -> float:
        return _distance(letter, phone[:1]) + 0.4 * (len(phone) - 1)

    nearest = min((symbol for symbol in table.symbols if symbol in table), key=distance)
    return [nearest] if distance(nearest) <= _MAX_DISTANCE else None


def _distance(first_letter: str, second_letter: str) -> float:
    first = _sound_of(first_letter)
    second = _sound_of(second_letter)
    if first is None or second is None:
        return math.inf
    if first.manner == second.manner:
        return math.dist(first.position, second.position)
    if any({first.manner, second.manner} <= related for related in _RELATED_MANNERS):
        return 1.25 + math.dist(first.position, second.position) / 2
    return math.inf


def _sound_of(letter: str) -> _Sound | None:
    return _SOUNDS.get(_LIKE.get(letter, letter))
