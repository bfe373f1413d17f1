"""Where sentences and clauses end. A full stop that belongs to a name ends none."""

import re
from collections.abc import Iterator
from itertools import pairwise

# Each plain mark, and those that stand for it in other scripts.
SPACED_MARKS = {
    ".": ".۔።᙮᠃᠉܁꓿꘎﹒｡",
    "?": "?؟፧᥅⁇꘏﹖",
    "!": "!߹᥄‼﹗",
    ",": ",،՝፣᠂᠈߸༔꓾꘍﹐﹑､",
    ":": ":፥፦᠄﹕",
    ";": ";؛፤﹔–—⸺⸻",
}
# These need no space after them.
UNSPACED_SENTENCE_MARKS = "。．！？։।॥෴།༎჻፨܀"
UNSPACED_CLAUSE_MARKS = "，、；："
CLOSERS = "\"'’”»)」』）"  # which may follow a sentence's last mark

_SPACED_SENTENCE_MARKS = SPACED_MARKS["."] + SPACED_MARKS["?"] + SPACED_MARKS["!"]
SENTENCE_MARKS = _SPACED_SENTENCE_MARKS + UNSPACED_SENTENCE_MARKS
CLAUSE_MARKS = SPACED_MARKS[","] + SPACED_MARKS[":"] + SPACED_MARKS[";"] + UNSPACED_CLAUSE_MARKS
# Where a reader may pause within a sentence. A mark before a digit may be part of a number.
CLAUSE_END = re.compile(
    rf"[{CLAUSE_MARKS}][{CLOSERS}]*\s+|[{UNSPACED_CLAUSE_MARKS}][{CLOSERS}]*+(?!\d)|(?<=\w)[—–](?=\w)"
)
# espeak-ng ends no sentence at the full stops of Khmer and Burmese.
_FULL_STOPS = UNSPACED_SENTENCE_MARKS + "។៕။"
_ANY_STOP = re.compile(
    rf"(?<=[{_SPACED_SENTENCE_MARKS}])\s+|(?<=[{_FULL_STOPS}])(?!(?<=．)\d)\s*|\n\s*\n"
)
_SENTENCE_END = re.compile(
    rf"[{_SPACED_SENTENCE_MARKS}…][{CLOSERS}*_]*+\s+|[{_FULL_STOPS}]++[{CLOSERS}]*+(?!\d)\s*"
    r"|\n\s*\n\s*"
)
# What follows a quoted question or cry within its sentence, as in `"Stop!" Tom said.`
_SPEAKER_AND_VERB = re.compile(
    r"(?:[A-Z][\w.'’]* ){1,3}(?:said|says|asked|asks|cried|shouted|called|whispered|replied"
    r"|answered|exclaimed|yelled|demanded|muttered)(?:[.,;]| \w+ly\b)"
)
_CONTEXT_CHARACTERS = 60

_TITLES = (
    "Mr|Mrs|Ms|Mx|Messrs|Dr|Prof|Rev|Hon|St|Mt|Capt|Gen|Col|Maj|Lt|Sgt|Gov|Sen|vs"
    "|Hr|Fr|Mme|Mlle|Sr|Sra|Srta|Dra|Sig|Dott"
)
# "I" ends many more sentences than it begins names, and the last letter of "U.S." is no initial.
_AWAITS_A_NAME = re.compile(rf"(?<![\w'’.])(?:{_TITLES}|[A-HJ-Z])\.[^\S\n]*+\n?[^\S\n]*\Z")


def awaits_a_name(text: str) -> bool:
    """Whether the text ends in a title or an initial, with no blank line after that."""
    return _AWAITS_A_NAME.search(text) is not None


def quotation_goes_on(before: str, after: str) -> bool:
    """Whether a quoted question or cry ends `before`, and `after` tells who said it."""
    is_quoted = re.search(rf"[?!][{CLOSERS}“]+[^\S\n]*\n?[^\S\n]*\Z", before[-_CONTEXT_CHARACTERS:])
    return bool(is_quoted and (after[:1].islower() or _SPEAKER_AND_VERB.match(after)))


def sentence_ends(text: str) -> Iterator[int]:
    """The place after each sentence and its following space, except for the text's last."""
    for match in _SENTENCE_END.finditer(text):
        end = match.end()
        before = text[max(0, end - _CONTEXT_CHARACTERS) : end]
        after = text[end : end + _CONTEXT_CHARACTERS]
        # A small letter after a full stop shows that it was an abbreviation's.
        goes_on = after[:1].islower() or awaits_a_name(before) or quotation_goes_on(before, after)
        if after and (match[0].count("\n") > 1 or not goes_on):
            yield end


def sentence_starts(text: str) -> Iterator[tuple[int, str]]:
    """Each sentence with its place, and without the spaces around it."""
    first = len(text) - len(text.lstrip())
    for start, end in pairwise([first, *sentence_ends(text), len(text)]):
        yield start, text[start:end].strip()


def split_at_every_stop(text: str) -> list[str]:
    """The sentences of a model with `text.reading: 0`, where only a title's stop ends none."""
    sentences = []
    start = previous_gap = 0
    for gap in _ANY_STOP.finditer(text):
        if not awaits_a_name(text[previous_gap : gap.end()]):
            sentences.append(text[start : gap.start()])
            start = gap.end()
        previous_gap = gap.end()
    return [*sentences, text[start:]]
