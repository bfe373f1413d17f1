"""A text as an acoustic model reads it: phones and the gaps between words, each with a mark."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch

from data.text.front_ends import FrontEnd
from data.text.pronunciations import Pronunciation, bare, is_phone, phones_and_signs
from data.text.sentence_ends import CLAUSE_MARKS, SENTENCE_MARKS, SPACED_MARKS
from data.text.symbols import SymbolTable
from utils.acoustic_inputs import BLANK, END, GAP, START, Text

# A corpus has too few of the rarer signs to learn each. Of several in a row, the first here counts.
_SIGNS = {
    "?": SPACED_MARKS["?"] + "？",
    "!": SPACED_MARKS["!"] + "！",
    ".": SENTENCE_MARKS,
    ",": CLAUSE_MARKS + "…()（）",
}
_PAUSES = ("sil", "SIL", "sp", "SP", "pau")  # among spaced phones


class Token(NamedTuple):
    symbol: str  # a phone without its stress and tone, or a gap
    mark: str  # that stress and tone, or the gap's punctuation


def marked_phones(
    text: str, language: str, front_end: FrontEnd, words: Sequence[Pronunciation]
) -> list[Token]:
    """A token for each phone of the text's `words`, and for each gap around them."""
    signs = _signs(phones_and_signs(text, language, front_end))
    tones = _tones(text, language, front_end) if front_end.is_multilingual else iter(())
    tokens = [Token(START, BLANK)]
    phone_count = 0
    for word in words:
        for phone in word.phones:
            symbol = bare(phone)
            tokens.append(Token(symbol, next(tones, phone.replace(symbol, ""))))
        phone_count += len(word.phones)
        tokens.append(Token(GAP, signs.get(phone_count, BLANK)))
    return [*tokens[:-1], tokens[-1]._replace(symbol=END)]


def stand_in(symbol: str, table: SymbolTable) -> str:
    """The symbol if the model has it, or else its first letter, or else the blank."""
    return next(candidate for candidate in (symbol, symbol[:1], BLANK) if candidate in table)


def as_text(tokens: Sequence[Token], table: SymbolTable, speaker_id: int) -> Text:
    """Encodes the tokens as a batch of one."""
    ids = [table.encode(stand_in(symbol, table) for symbol in token) for token in tokens]
    symbols, marks = torch.tensor([ids]).unbind(2)
    return Text(symbols, marks, torch.tensor([len(tokens)]), torch.tensor([speaker_id]))


def _signs(sentences: list[list[str]]) -> dict[int, str]:
    """The mark that follows each number of phones."""
    written: dict[int, str] = {}
    phone_count = 0
    for sentence in sentences:
        written.setdefault(phone_count, ".")  # a sentence that ended without a sign
        for symbol in sentence:
            if is_phone(symbol):
                phone_count += 1
            else:
                sign = "," if symbol in _PAUSES else symbol
                written[phone_count] = written.get(phone_count, "") + sign
    return {
        place: next((mark for mark, kind in _SIGNS.items() if set(kind) & set(signs)), BLANK)
        for place, signs in written.items()
    }


def _tones(text: str, language: str, front_end: FrontEnd) -> Iterator[str]:
    sentences = front_end.sentences(text, language)
    phones = (phone for sentence in sentences for phone in sentence.phones)
    return (f"<tone {phone.tone}>" for phone in phones if is_phone(phone.symbol))
