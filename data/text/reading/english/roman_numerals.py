"""Roman numerals: "Chapter IV" is chapter four, and "Henry IV" is Henry the fourth."""

import re

from data.text.reading.english import number_words as words
from data.text.reading.english.context import DETERMINERS, begins_sentence
from data.text.reading.rules import Match, rule, text_after, text_before, word_after, words_before

_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100, "D": 500, "M": 1000}
_NUMERAL = "(?=[MDCLXVI])M{0,3}(?:CM|CD|D?C{0,3})(?:XC|XL|L?X{0,3})(?:IX|IV|V?I{0,3})"
_NUMBERED_THINGS = set(
    """
    act annex apollo appendix article book bowl canto category chap chapter chapters class division
    episode fig figure grade level mark part parts phase plate psalm round saturn scene schedule
    section series sonnet stage step table tier title type unit vatican vol volume volumes war
    """.split()
)
_RULERS = set(
    """
    afonso albert alexander alfonso amenhotep anne baldwin benedict boniface carlos casimir
    catherine charles christian clement constantine cleopatra cyrus darius david edward elizabeth
    felipe ferdinand francis frederick george gregory gustav harald harold hassan henri henry
    innocent isabella ivan james john joseph juan julius justinian leo leopold louis ludwig
    margrethe mary maximilian mehmed mohammed murad napoleon nicholas otto paul pedro peter philip
    pius ptolemy rama ramesses ramses richard robert selim sixtus suleiman thutmose urban victor
    wilhelm william xerxes
    """.split()
)
_RULERS_TITLES = set("king queen pope emperor empress tsar czar kaiser sultan pharaoh".split())
# These are far more often letters than numerals.
_ACRONYMS = set("CC CD CV DC DI MC MD MI MM MIX DIV CLI XL XXX XX CI LI LIV MMX DCC MCC".split())
_AFTER_THE_PRONOUN = re.compile(r"['’](?:m|d|ll|ve)\b| (?:am|have|think|know|knew|want|mean)\b")


def roman_value(numeral: str) -> int:
    values = [_VALUES[letter] for letter in numeral.upper()]
    following = [*values[1:], 0]
    return sum(
        -value if value < after else value for value, after in zip(values, following, strict=True)
    )


def _follows_its_noun(match: Match, noun: str, earlier: str) -> bool:
    numeral = match[0]
    if noun.lower() not in _NUMBERED_THINGS:
        return False
    if numeral.islower():
        return noun.istitle() and numeral != "mix"
    if numeral == "I":  # "the part I liked" has the pronoun
        is_medical = noun in ("type", "stage", "phase", "grade") and earlier not in DETERMINERS
        is_last = not word_after(match)[:1].isalpha()
        is_named = noun[0].isupper() and noun != "Mark"
        return (is_named or is_medical or is_last) and not _AFTER_THE_PRONOUN.match(
            text_after(match)
        )
    if numeral in "LCDM":  # "Appendix C"
        return (noun, numeral) == ("Bowl", "L") or noun == "CHAPTER"
    return noun[0].isupper() or numeral not in _ACRONYMS


def _follows_a_name(match: Match, name: str, earlier: list[str]) -> bool:
    """Whether the numeral counts rulers or heirs."""
    numeral = match[0]
    if not (name[:1].isupper() and re.fullmatch("[IVX]+", numeral)):
        return False
    has_title = not _RULERS_TITLES.isdisjoint(word.lower() for word in earlier[:2])
    is_ruler = name.lower() in _RULERS or (has_title and earlier[0][:1].isupper())
    if numeral != "I":
        has_first_name = earlier[0].lower() in _RULERS or (
            earlier[0] == "." and len(earlier[1]) == 1
        )
        return is_ruler or (has_first_name and numeral in ("II", "III", "IV"))
    if not is_ruler or _AFTER_THE_PRONOUN.match(text_after(match)):
        return False
    is_subject = begins_sentence(earlier[0]) or earlier[0].lower() in ("of", "under", "by", "when")
    ends_phrase = re.match(r"[.,;:)]|['’]s| of | \(| and |\Z", text_after(match))
    return has_title or is_subject or ends_phrase is not None


def _numeral(match: Match) -> str | None:
    numeral = match[0]
    value = roman_value(numeral)
    before, *earlier = words_before(match, 4)
    if before == "." and earlier[0].lower() in ("vol", "chap", "fig"):
        before, *earlier = earlier
    if _follows_its_noun(match, before, earlier[0].lower()):
        return words.cardinal(value)
    if numeral.islower():
        return None
    if _follows_a_name(match, before, earlier):
        return f"the {words.ordinal(value)}"
    is_heading = re.search(r"(?:\A|\n)[# ]*\Z", text_before(match)) and re.match(
        r"\.? *\n|\.? *\Z" if len(numeral) > 1 else r"\.? *\n\n", text_after(match)
    )
    follows_another = re.search(
        r"\b[IVX]+(?:,| and| or| to| through| ?[-–]) ?\Z", text_before(match)
    )
    if (is_heading or follows_another) and numeral.strip("IVXL") == "" and numeral != "I":
        return words.cardinal(value)
    if len(numeral) == 1 or numeral in _ACRONYMS:
        return None
    follows_title = before[:1].isupper() and before.lower() not in DETERMINERS
    if numeral == "IV" and not follows_title:  # a drip
        return None
    return words.year(value) if value > 1000 else words.cardinal(value)


RULES = [
    rule(r"\bWW(I{1,3}|[12])\b", lambda war: f"World War {words.cardinal(_war_number(war[1]))}"),
    rule(
        rf"(?<![\w'’.-])(?:{_NUMERAL}|{_NUMERAL.lower()})(?<=\w)(?!\w|\.\w|-[a-z]{{3,4}}\b)",
        _numeral,
    ),
]


def _war_number(written: str) -> int:
    return int(written) if written.isdecimal() else len(written)
