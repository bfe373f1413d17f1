"""Symbol tables, and the id sequence that Piper's voices take."""

from collections.abc import Iterable, Sequence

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

    def __init__(self, symbols: Sequence[str]) -> None:
        self.symbols = list(symbols)
        # A "$" in a transcript is an ordinary symbol with an id of its own, not the end mark.
        self._ids = {symbol: index for index, symbol in enumerate(symbols) if index > END}

    def __contains__(self, symbol: str) -> bool:
        return symbol in self._ids

    def extended(self, symbols: Iterable[str]) -> "SymbolTable":
        """This table with the symbols that it lacks appended, so that no id changes."""
        return SymbolTable(self.symbols + sorted({s for s in symbols if s not in self}))

    def encode(self, sentence: Iterable[str]) -> list[int]:
        """`^ _ s₁ _ … sₙ _ $`: the pads give the transitions between sounds tokens of their own."""
        ids = [START, PAD]
        for symbol in sentence:
            ids += (self._ids[symbol], PAD)
        return [*ids, END]


def token_count(symbols: int) -> int:
    """The length that `SymbolTable.encode` gives a sentence."""
    return 2 * symbols + 3
