"""Symbol tables, and the id sequence that Piper's voices take."""

from collections.abc import Callable, Iterable, Sequence

from utils.settings import TokenLayout

PAD, START, END = 0, 1, 2
SPECIALS = ("_", "^", "$")
_ADDED_TOKENS = {"piper": 3, "blanks": 1, "framed": 5}

# Piper's symbols in the order of their ids. Its last five are diphthongs, which only its optional
# vowel clustering emits; they hold their ids so that a corpus's own symbols come after them.
PIPER_SYMBOLS = (
    *SPECIALS,
    *" !'(),-.:;?abcdefhijklmnopqrstuvwxyzæçðøħŋœǀǁǂǃ",
    *"ɐɑɒɓɔɕɖɗɘəɚɛɜɞɟɠɡɢɣɤɥɦɧɨɪɫɬɭɮɯɰɱɲɳɴɵɶɸɹɺɻɽɾʀʁʂʃʄʈʉʊʋʌʍʎʏʐʑʒʔʕʘʙʛʜʝʟʡʢ",
    *'ʲˈˌːˑ˞βθχᵻⱱ0123456789\u0327\u0303\u032a\u032f\u0329ʰˤε↓#"↑\u033a\u033bgʦX\u031d\u030aɝʷ',
    *("aɪ", "aʊ", "ɔɪ", "eɪ", "oʊ"),
)
# Style-Bert-VITS2's: the phones of Mandarin, Japanese and English in one sorted list, then marks.
_PHONES = """
    AA E EE En N OO V a a: aa ae ah ai an ang ao aw ay b by c ch d dh dy e e: eh ei en eng er ey f g
    gy h hh hy i i0 i: ia ian iang iao ie ih in ing iong ir iu iy j jh k ky l m my n ng ny o o: ong
    ou ow oy p py q r ry s sh t th ts ty u u: ua uai uan uang uh ui un uo uw v van ve vn w x y z
    zh zy
"""
MULTILINGUAL_SYMBOLS = ("_", *_PHONES.split(), *"!?…,.'-", "SP", "UNK")


class SymbolTable:
    """A symbol's id is its place in `symbols`."""

    def __init__(self, symbols: Sequence[str], layout: TokenLayout = "piper") -> None:
        self.symbols = list(symbols)
        self.layout = layout
        # A "$" in a transcript is an ordinary symbol with an id of its own, not the end mark.
        first = len(SPECIALS) if layout == "piper" else 0
        self._ids = {symbol: index for index, symbol in enumerate(symbols) if index >= first}

    def __contains__(self, symbol: str) -> bool:
        return symbol in self._ids

    def extended(self, symbols: Iterable[str]) -> "SymbolTable":
        """This table with the symbols that it lacks appended, so that no id changes."""
        added = sorted({symbol for symbol in symbols if symbol not in self})
        return SymbolTable(self.symbols + added, self.layout)

    def encode(self, sentence: Iterable[str]) -> list[int]:
        """`^ _ s₁ _ … sₙ _ $`: the pads give the transitions between sounds tokens of their own.

        The layout `blanks` has no `^` and `$`, `framed` has pads for them, and `plain` has neither
        marks nor pads.
        """
        ids = [self._ids[symbol] for symbol in sentence]
        marks = (START, END) if self.layout == "piper" else (PAD, PAD)
        return self.laid_out(ids, *marks, pad=lambda _: PAD)

    def laid_out(
        self, values: Sequence[int], start: int, end: int, pad: Callable[[int], int]
    ) -> list[int]:
        """Spreads a value per symbol over the tokens. A pad gets `pad` of the value before it."""
        if self.layout == "plain":
            return list(values)
        padded = [pad(start), *(token for value in values for token in (value, pad(value)))]
        if self.layout == "framed":
            return [pad(start), start, *padded, end, pad(end)]
        return padded if self.layout == "blanks" else [start, *padded, end]


def token_count(symbols: int, layout: TokenLayout = "piper") -> int:
    """The length that `SymbolTable.encode` gives a sentence."""
    return symbols if layout == "plain" else 2 * symbols + _ADDED_TOKENS[layout]
