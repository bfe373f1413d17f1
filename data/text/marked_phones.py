"""A text as an acoustic model reads it: phones and the gaps between words, each with a mark."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch

from data.text.front_ends import FrontEnd
from data.text.pronunciations import Pronunciation, bare, phones_and_signs, sounds
from data.text.symbols import SymbolTable
from utils.acoustic_inputs import BLANK, END, GAP, START, Text

VERSION = 1  # a part of the cache's key

# A corpus has too few of the rarer signs to learn each. Of several in a row, the first here counts.
_SIGNS = {"?": "?？؟", "!": "!！", ".": ".。।", ",": ",;:…–—，、；：،؛()（）"}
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
    tokens, passed = [Token(START, BLANK)], 0
    for word in words:
        for phone in word.phones:
            symbol = bare(phone)
            tokens.append(Token(symbol, next(tones, phone.replace(symbol, ""))))
        passed += len(word.phones)
        tokens.append(Token(GAP, signs.get(passed, BLANK)))
    return [*tokens[:-1], tokens[-1]._replace(symbol=END)]


def stand_in(symbol: str, table: SymbolTable) -> str:
    """The symbol if the model has it, or else its first letter, or else the blank."""
    return next(own for own in (symbol, symbol[:1], BLANK) if own in table)


def as_text(tokens: Sequence[Token], table: SymbolTable, speaker_id: int) -> Text:
    """A batch of one."""
    ids = [table.encode(stand_in(symbol, table) for symbol in token) for token in tokens]
    symbols, marks = torch.tensor([ids]).unbind(2)
    return Text(symbols, marks, torch.tensor([len(tokens)]), torch.tensor([speaker_id]))


def _signs(sentences: list[list[str]]) -> dict[int, str]:
    """The mark that follows each number of phones."""
    written: dict[int, str] = {}
    passed = 0
    for sentence in sentences:
        written.setdefault(passed, ".")  # a sentence that ended without a sign
        for symbol in sentence:
            if sounds(symbol):
                passed += 1
            else:
                written[passed] = written.get(passed, "") + ("," if symbol in _PAUSES else symbol)
    return {
        place: next((mark for mark, kind in _SIGNS.items() if set(kind) & set(signs)), BLANK)
        for place, signs in written.items()
    }


def _tones(text: str, language: str, front_end: FrontEnd) -> Iterator[str]:
    phones = (phone for own in front_end.sentences(text, language) for phone in own.phones)
    return (f"<tone {phone.tone}>" for phone in phones if sounds(phone.symbol))
