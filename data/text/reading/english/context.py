"""What the words around a number or an abbreviation tell about how to say it."""

import re

from data.text.reading.rules import Match, any_of, text_after, word_after, words_before

MONTHS = """
    January February March April May June July August September October November December
    """.split()
WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()
DETERMINERS = set("a an the this its his her their our your my each every whose".split())
# Words that are no nouns, so that an amount before one of them does not describe it.
FUNCTION_WORDS = DETERMINERS | set(
    """
    about above across after again against ago ahead all alone along already also although always am
    among and any anyway apart apiece are around as at away back be because been before behind being
    below beneath beside besides between beyond both but by can could deep despite did do does down
    due during earlier east either else even ever extra far for from had has have he here high him
    how however i if in inside instead into is it just last later less like long may me might minus
    more must near never next no nor north not now of off on once only onto or out outside over
    overnight past per plus rather shall she short should since so some south still tall than that
    them then there these they thick those though through throughout thus till to today together
    tomorrow tonight too toward towards under unless until up upon us versus via was we were west
    what when where whereas whether which while who why wide will with within without worth would
    yesterday yet you
    """.split()
)
_COMMON_VERBS = set(
    """
    came went got gave took made left paid spent won lost goes seems covers includes buys
    """.split()
)
_IRREGULAR_PLURALS = set("people men women children feet sheep cattle staff police".split())
_SENTENCE_OPENERS = """
    A An The This That These Those There Here He She It They We You I His Her Its Their Our My Your
    In On At By For From To With After Before When While If As But And Or So Yet Then Now However
    What Why How Who No Not Nobody Nothing Everyone Everything Some Most Many All Both Each Please
    """.split()

_CLOSERS = r"[\"'’”)\]*_]*"
_OPENERS = r"[\"'‘“(\[*_]*"
_END_OF_PARAGRAPH = r"\s*\Z|[ \t]*\n\s*\n"
# The full stop of an abbreviation, unless it ends the sentence too, as a capital after it shows.
DOT = rf"(?:\.(?!{_CLOSERS}(?:{_END_OF_PARAGRAPH}|\s+{_OPENERS}[A-Z])))?"
# The same where a name may go on, as in "U.S. Army".
_NEW_SENTENCE = rf"\s+{_OPENERS}{any_of(_SENTENCE_OPENERS)}\b(?!\.)"
DOT_IN_NAME = rf"(?:\.(?!{_CLOSERS}(?:{_END_OF_PARAGRAPH}|{_NEW_SENTENCE})))?"


def describes_a_noun(match: Match) -> bool:
    """Whether an amount stands as an adjective, so that its unit is singular: "a $20 bill"."""
    if re.match(r"-[a-z]", text_after(match)):
        return True
    noun = word_after(match)
    is_verb = noun in _COMMON_VERBS or (noun.endswith(("ed", "ly")) and len(noun) > 5)
    if not noun[:1].isalpha() or noun.lower() in FUNCTION_WORDS or is_verb:
        return False
    for word in map(str.lower, words_before(match, 2)):  # an adjective may come between
        if word in DETERMINERS or word.endswith(("'s", "’s")):
            return True
        if word in FUNCTION_WORDS or not word.isalpha() or word.endswith(("s", "ed")):
            break
    return False


def is_plural_noun(word: str) -> bool:
    if not word.islower() or word in FUNCTION_WORDS or word in _COMMON_VERBS:
        return False
    return word in _IRREGULAR_PLURALS or re.fullmatch(r"[a-z]{2,}[^su'’]s", word) is not None


def begins_sentence(word_before: str) -> bool:
    return word_before in ("", ".", "!", "?", '"', "“", "(", "#")


def letters(spelling: str) -> str:
    """Letters that are said by name. With dots, espeak-ng never takes them for a word."""
    return ".".join(spelling.upper())
