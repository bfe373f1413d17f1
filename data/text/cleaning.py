"""Makes texts that look the same read the same, whatever their spaces and invisible characters."""

import re
import unicodedata

_NOT_A_LINE_FEED = re.compile("\r\n?|[\v\x85\u2028]")
_PAGE_OR_PARAGRAPH_BREAK = re.compile("[\f\u2029]")
_OTHER_SPACE = re.compile(r"[^\S \n]|\u2800")
# Control characters, soft hyphens, fillers, marks of direction, variation selectors and tags.
_INVISIBLE = re.compile(
    "[\0-\x08\x0e-\x1b\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b"
    "\u200e\u200f\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff9-\ufffb"
    "\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
_TERMINAL_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_ZERO_WIDTH_GAP = re.compile("(?<=[.!?,;:])[\u200b\ufeff]+(?=([^\\W\\d]))")
# A joiner only shapes its neighbours, except for these: the one that divides a Persian word, the
# one that makes a Malayalam consonant final, and the one within an emoji.
_SHAPING_JOINER = re.compile(
    "(?<![\u0620-\u06d5])\u200c|(?<!\u0d4d)\u200d(?![\u2600-\u27bf\U0001f300-\U0001faff])"
)


def visible_text(text: str) -> str:
    """The text in NFC, with plain spaces and line feeds, and nothing invisible but joiners."""
    text = _TERMINAL_COLOUR.sub("", text)
    text = _NOT_A_LINE_FEED.sub("\n", text)
    text = _PAGE_OR_PARAGRAPH_BREAK.sub("\n\n", text)
    text = _OTHER_SPACE.sub(" ", text)
    text = _ZERO_WIDTH_GAP.sub(_space_between_sentences, text)
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text))


def text_to_read(text: str) -> str:
    """`visible_text` without the joiners that change no sound. espeak-ng ends a word at those."""
    return unicodedata.normalize("NFC", _SHAPING_JOINER.sub("", visible_text(text)))


def _space_between_sentences(gap: re.Match[str]) -> str:
    """Before a small letter, the gap only lets a web address break across lines."""
    return "" if gap[1].islower() else " "
