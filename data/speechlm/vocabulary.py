"""A text tokenizer with speech tokens added, and the rows that are written in it."""

import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from data.cache import digest
from data.text.symbols import PIPER_SYMBOLS
from utils.errors import UserError

TEXT_START, SPEECH_START, SPEECH_END = "<|text_start|>", "<|speech_start|>", "<|speech_end|>"
_TEXT_END = "<|endoftext|>"


class TokenRow(NamedTuple):
    tokens: Sequence[int]
    prompt_length: int  # the prompt bears no loss
    frames: int  # of speech


def speech_token(codebook: int, code: int) -> str:
    return f"<|s{codebook}_{code}|>"


def plain_tokenizer() -> Any:
    """For a model from scratch: a token for each letter and phoneme, and bytes for all else."""
    import tokenizers
    import transformers

    letters = [*map(chr, range(32, 127)), *(symbol for symbol in PIPER_SYMBOLS if len(symbol) == 1)]
    names = dict.fromkeys([_TEXT_END, *(f"<0x{byte:02X}>" for byte in range(256)), *letters])
    numbered = {name: index for index, name in enumerate(names)}
    inner = tokenizers.Tokenizer(tokenizers.models.BPE(numbered, [], byte_fallback=True))
    inner.decoder = tokenizers.decoders.ByteFallback()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=inner, eos_token=_TEXT_END)


class Vocabulary:
    """Code `c` of codebook `q` has the id `codebooks[q][c]`, and a frame has one of each."""

    def __init__(self, tokenizer: Any, codebooks: int, codebook_size: int) -> None:
        """A `tokenizer` that lacks the speech tokens gains them."""
        marks = [TEXT_START, SPEECH_START, SPEECH_END]
        names = marks + [
            speech_token(book, code) for book in range(codebooks) for code in range(codebook_size)
        ]
        if TEXT_START not in tokenizer.get_added_vocab():
            tokenizer.add_tokens(names, special_tokens=True)
        first = len(tokenizer) - len(names)
        self.tokenizer = tokenizer
        self.added = range(first, len(tokenizer))
        if tokenizer.convert_tokens_to_ids(names) != list(self.added):
            raise UserError(
                f"The tokenizer of {tokenizer.name_or_path} has speech tokens that are not those "
                f"of {codebooks} codebooks of {codebook_size}. Check model.codec."
            )
        self._text_start, self._speech_start, self.end = self.added[: len(marks)]
        starts = self.added[len(marks) :: codebook_size]
        self.codebooks = [range(start, start + codebook_size) for start in starts]
        self._starts = np.array(starts)
        self._opening = [] if tokenizer.bos_token_id is None else [tokenizer.bos_token_id]

    def digest(self) -> str:
        """A digest of how texts are tokenised, which stays the same after saving and loading."""
        rules = json.loads(self.tokenizer.backend_tokenizer.to_str())
        parts = [rules[name] for name in ("model", "normalizer", "pre_tokenizer", "added_tokens")]
        return digest([*parts, self._opening, self.tokenizer.eos_token_id])

    def prompt(self, text: str | None, speaker: str | None = None) -> list[int]:
        """The tokens that stand before speech. Untranscribed speech has no `text`."""
        if text is None:
            return [*self._opening, self._speech_start]
        text_tokens = self._encoded(f"{speaker}: {text}" if speaker else text)
        return [*self._opening, self._text_start, *text_tokens, self._speech_start]

    def speech(self, codes: np.ndarray) -> list[int]:
        """`(frames, codebooks)` codes as tokens."""
        tokens: list[int] = (codes + self._starts).ravel().tolist()
        return tokens

    def codes(self, speech: Sequence[int]) -> np.ndarray:
        codes: np.ndarray = np.reshape(speech, (-1, len(self._starts))) - self._starts
        return codes

    def transcribed(self, text: str, speaker: str | None, codes: np.ndarray) -> TokenRow:
        prompt = self.prompt(text, speaker)
        return TokenRow([*prompt, *self.speech(codes), self.end], len(prompt), len(codes))

    def untranscribed(self, codes: np.ndarray, max_tokens: int) -> list[TokenRow]:
        """Cuts speech into even rows. None has an end token, since a cut may fall anywhere."""
        prompt = self.prompt(None)
        max_frames = (max_tokens - len(prompt)) // len(self.codebooks)
        pieces = np.array_split(codes, math.ceil(len(codes) / max_frames))
        return [TokenRow(prompt + self.speech(piece), len(prompt), len(piece)) for piece in pieces]

    def document(self, text: str, max_tokens: int) -> list[TokenRow]:
        """Cuts a text into rows that overlap by one token, so that each is predicted once."""
        end = self.tokenizer.eos_token_id
        tokens = [*self._opening, *self._encoded(text), self.end if end is None else end]
        starts = range(0, len(tokens) - 1, max_tokens - 1)
        return [TokenRow(tokens[start : start + max_tokens], 1, 0) for start in starts]

    def _encoded(self, text: str) -> list[int]:
        """Tokenises a text. Where it spells a special token, that stays plain text."""
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        tokens: list[int] = self.tokenizer(text, **options)["input_ids"]
        return tokens
