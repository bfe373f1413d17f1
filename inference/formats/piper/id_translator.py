"""The part of an exported graph that turns Piper's ids into a model's tokens.

A config alone cannot do that. libpiper always frames a sentence with the ids 0, 1 and 2, the other
runtimes give a written `_`, `^` or `$` the id of that mark, and all split accents from letters.
"""

import unicodedata
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from data.text.front_ends import FrontEnd
from data.text.symbols import SPECIALS, SymbolTable, token_count
from utils.model_folder import ModelCard

_NOTHING = -1  # fills short rows, and is neither an id nor a token
_SPACES = " \t\n\u00a0"


class IdTranslator(nn.Module):
    """Finds the longest known spelling at each place in a sentence, and gives its tokens.

    `spellings` maps characters, as Piper divides them, to the model's symbols. `ids` is for the
    voice's `phoneme_id_map`.
    """

    spelling_ids: Tensor
    spelling_lengths: Tensor
    spelling_tokens: Tensor
    frame: Tensor

    def __init__(self, spellings: Mapping[str, str], table: SymbolTable) -> None:
        super().__init__()
        characters = sorted(set("".join(spellings)) - set(SPECIALS))
        self.ids = {character: index for index, character in enumerate([*SPECIALS, *characters])}

        opening_length = token_count(1, table.layout) // 2
        frame = table.encode([])
        opening, closing = frame[:opening_length], frame[opening_length:]

        def tokens_of(symbols: str) -> list[int]:
            tokens = table.encode(symbols)
            return tokens[len(opening) : len(tokens) - len(closing)]

        # The empty spelling matches anywhere, and skips a character that the model lacks.
        longest_first = [*sorted(spellings, key=len, reverse=True), ""]
        ids = [[self.ids[character] for character in spelling] for spelling in longest_first]
        tokens = [tokens_of(spellings.get(spelling, "")) for spelling in longest_first]
        self.register_buffer("spelling_ids", _filled(ids))
        self.register_buffer("spelling_lengths", torch.tensor(list(map(len, ids))))
        self.register_buffer("spelling_tokens", _filled(tokens))
        self.register_buffer("frame", _filled([opening, closing]))

    def forward(self, piper_ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """`(1, ids)` for `^ _ a _ b _ $` to `(1, tokens)`. Both come with their `(1,)` length."""
        first = 1 + lengths[0] % 2  # Piper 1.2 for Python has no pad after ^
        characters = piper_ids[0, first::2]  # with the end mark, so that there is at least one
        width = self.spelling_ids.shape[1]
        places = torch.arange(characters.shape[0])
        windows = places[:, None] + torch.arange(width)
        margin = torch.full_like(self.spelling_ids[0], _NOTHING)

        following = torch.cat([characters[:-1], margin])[windows]
        agrees = (following[:, None] == self.spelling_ids) | (self.spelling_ids == _NOTHING)
        matches = agrees.all(2).float().argmax(1)

        ends = places + self.spelling_lengths[matches]
        earlier_ends = torch.cat([margin, ends])[windows]
        begins_spelling = (earlier_ends <= places[:, None]).all(1)

        body = self.spelling_tokens[matches[begins_spelling]].flatten()
        tokens = torch.cat([self.frame[0], body, self.frame[1]])
        tokens = tokens[tokens != _NOTHING][None]
        return tokens, torch.ones_like(tokens).sum(1)


def piper_ids(card: ModelCard, translator: IdTranslator | None) -> dict[str, int]:
    """The id that the graph takes for each character."""
    if translator:
        return translator.ids
    return {symbol: index for index, symbol in enumerate(card.symbols) if len(symbol) == 1}


def translator_for(card: ModelCard, composed_letters: bool = False) -> IdTranslator | None:
    """The translator that a model needs, or `None` if Piper's ids are its tokens already.

    `composed_letters` is for a runtime that leaves an accented letter in one piece.
    """
    table = SymbolTable(card.symbols, card.token_layout)
    symbols = [symbol for symbol in card.symbols if len(symbol) == 1 and symbol in table]
    if card.text.phonemizer != "espeak":
        as_written = FrontEnd(card.text.model_copy(update={"reading": 0}))  # a 5 stays a 5
        spellings = _letter_spellings(symbols, as_written)
        if composed_letters:
            spellings |= {unicodedata.normalize("NFC", key): spellings[key] for key in spellings}
        return IdTranslator(spellings, table)
    if card.token_layout == "piper" and set(SPECIALS).isdisjoint(symbols):
        return None
    return IdTranslator({symbol: symbol for symbol in symbols}, table)


def _letter_spellings(letters: Sequence[str], front_end: FrontEnd) -> dict[str, str]:
    """How the front end reads each way of writing the model's letters, keyed by its NFD form."""
    accented = [letter for letter in letters if not unicodedata.is_normalized("NFD", letter)]
    accents = [letter for letter in letters if unicodedata.combining(letter)]
    # NFD may put a further accent between a letter and the one that belongs to it.
    forms = [*letters, *(letter + accent for letter in accented for accent in accents)]
    capitals = [form.upper() for form in forms if len(form.upper()) == len(form)]
    readings = dict.fromkeys(_SPACES, " ")
    for form in forms + capitals:
        if not form.isspace():
            spelling = unicodedata.normalize("NFD", form)
            readings[spelling] = "".join(front_end.phonemize(form).sentences)
    known = set(letters)
    return {
        spelling: reading
        for spelling, reading in readings.items()
        if reading and known.issuperset(reading)
    }


def _filled(rows: Sequence[Sequence[int]]) -> Tensor:
    """`(rows, longest)`, with at least one column."""
    width = max(1, *map(len, rows))
    return torch.tensor([[*row, *[_NOTHING] * (width - len(row))] for row in rows])
