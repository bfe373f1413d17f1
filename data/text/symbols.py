"""Symbol tables, and the id sequence that Piper's voices take."""

from collections.abc import Iterable, Sequence

from utils.settings import TokenLayout

PAD, START, END = 0, 1, 2
SPECIALS = ("_", "^", "$")

# Piper's symbols in the order of their ids. Its last five are diphthongs, which only its optional
# vowel clustering emits; they hold their ids so that a corpus's own symbols come after them.
PIPER_SYMBOLS = (
    *SPECIALS,
    *" !'(),-.:;?abcdefhijklmnopqrstuvwxyzæçðøħŋœǀǁǂǃ",
    *"ɐɑɒɓɔɕɖɗɘəɚɛɜɞɟɠɡɢɣɤɥɦɧɨɪɫɬɭɮɯɰɱɲɳɴɵɶɸɹɺɻɽɾʀʁʂʃʄʈʉʊʋʌʍʎʏʐʑʒʔʕʘʙʛʜʝʟʡʢ",
    *'ʲˈˌːˑ˞βθχᵻⱱ0123456789\u0327\u0303\u032a\u032f\u0329ʰˤε↓#"↑\u033a\u033bgʦX\u031d\u030aɝʷ',
    *("aɪ", "aʊ", "ɔɪ", "eɪ", "oʊ"),
)


class SymbolTable:
    """A symbol's id is its place in `symbols`."""

    def __init__(self, symbols: Sequence[str], layout: TokenLayout = "piper") -> None:
        self.symbols, self.layout = list(symbols), layout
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

        The layout `blanks` has no `^` and `$`, and `plain` no pads either.
        """
        ids = [self._ids[symbol] for symbol in sentence]
        if self.layout == "plain":
            return ids
        padded = [PAD, *(token for own in ids for token in (own, PAD))]
        return padded if self.layout == "blanks" else [START, *padded, END]


def token_count(symbols: int) -> int:
    """The greatest length that `SymbolTable.encode` gives a sentence."""
    return 2 * symbols + 3
