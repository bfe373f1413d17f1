"""Words in capitals. Beside small letters, espeak-ng would spell the short ones: "B.I.G"."""

import re

from data.text.reading.rules import Match, rule, text_after, text_before

_SHORT_WORDS = set(
    """
    add age ago aid aim air all an and any are arm art as ask at ate bad bag bar be bed bee beg bet
    big bit box boy bus but buy by can cap car cat cow cry cup cut dad day did die dig do dog dry
    due ear eat egg end eye fan far fat fed fee few fit fix fly fog for fox fun fur gas get go god
    got gun guy had has hat he her hey hid him his hit hot how hug ice if ill in ink is its jam jar
    job joy key kid law lay leg let lie lip lit lot low mad man map may me men met mom mud my net
    new no nor not now nut odd of off oh oil old on one or our out owe own pay pen pet pie pig pin
    pot put ran raw red rid ram rob rot row run sad saw say sea see set sew she shy sin sir sit six
    sky so son spy sum sun tap tax tea ten the tie tip to too top toy try two up use van war was way
    we web wet why win won wow yes yet you zip zoo
    """.split()
)
# In a phrase in capitals, these keep their letters. So does any word without a vowel.
_ACRONYMS = set("AI API CEO CIA DNA EU FBI IQ IRS OK UFO UK UN USA USB".split())
_WORD = r"[A-Z]+(?:['’][A-Z]{1,2})?"
_GAP = r"[ ,:\n-]{1,3}"


def _is_ordinary(word: str) -> bool:
    has_vowel = re.search("[AEIOUY]", word) is not None
    return word.lower() in _SHORT_WORDS or (has_vowel and len(word) > 3) or not word.isalpha()


def _in_small_letters(match: Match) -> str | None:
    word = match[0]
    if word.lower() in _SHORT_WORDS or re.search("['’]", word):
        return word.lower()
    if word in _ACRONYMS or word == "I" or not re.search("[AEIOUY]", word):
        return None
    earlier = re.search(rf"\b(?:{_WORD}{_GAP})*\Z", text_before(match))
    later = re.match(rf"(?:{_GAP}{_WORD}\b)*", text_after(match))
    neighbours = re.findall(_WORD, " ".join(found[0] for found in (earlier, later) if found))
    # "US" and "IT" are words among other words in capitals, and not in "US NAVY" or "NASA IT".
    has_short_word = any(neighbour.lower() in _SHORT_WORDS for neighbour in neighbours)
    is_phrase = has_short_word or sum(map(_is_ordinary, neighbours)) > 1
    return word.lower() if is_phrase else None


RULES = [rule(rf"(?<![^\W_])(?<![.&'’]){_WORD}(?![^\W_]|[.&]\w)", _in_small_letters)]
