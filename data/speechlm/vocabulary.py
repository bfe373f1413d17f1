"""A text tokenizer with speech tokens added, and the rows that are written in it."""

import json
import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from data.cache import digest
from data.text.symbols import PIPER_SYMBOLS
from utils.errors import UserError

TEXT_START, SPEECH_START, SPEECH_END = "<|text_start|>", "<|speech_start|>", "<|speech_end|>"
_TEXT_END = "<|endoftext|>"
# A duration token counts the frames that follow it. After the longest, another one follows them.
LONGEST_DURATION = 31
# Where a text spells a special token, that stays plain text.
_AS_PLAIN_TEXT = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}


class TokenRow(NamedTuple):
    tokens: Sequence[int]
    prompt_length: int  # the prompt bears no loss
    frames: int  # of speech


def speech_token(codebook: int, code: int) -> str:
    return f"<|s{codebook}_{code}|>"


def duration_token(frames: int) -> str:
    return f"<|frames_{frames}|>"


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

    def __init__(
        self, tokenizer: Any, codebook_sizes: Sequence[int], interleaved: bool = False
    ) -> None:
        """A `tokenizer` that lacks the speech tokens gains them, and the durations if needed."""
        marks = [TEXT_START, SPEECH_START, SPEECH_END]
        names = marks + [
            speech_token(book, code)
            for book, size in enumerate(codebook_sizes)
            for code in range(size)
        ]
        if interleaved:
            names += map(duration_token, range(LONGEST_DURATION + 1))
        if TEXT_START not in tokenizer.get_added_vocab():
            tokenizer.add_tokens(names, special_tokens=True)
        first = len(tokenizer) - len(names)
        self.tokenizer = tokenizer
        self.added = range(first, len(tokenizer))
        if tokenizer.convert_tokens_to_ids(names) != list(self.added):
            raise UserError(
                f"The tokenizer of {tokenizer.name_or_path} has speech tokens that are not those "
                f"of codebooks of the sizes {list(codebook_sizes)}. Check model.codec."
            )
        self._text_start, self._speech_start, self.end = self.added[: len(marks)]
        bounds = list(accumulate(codebook_sizes, initial=first + len(marks)))
        self.codebooks = [range(start, stop) for start, stop in pairwise(bounds)]
        self.durations = range(bounds[-1], self.added.stop)  # empty unless it is interleaved
        self._starts = np.array(bounds[:-1])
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

    def voice_prompt(self, speaker: str | None, reference: np.ndarray | None = None) -> list[int]:
        """What stands before interleaved speech: a name, or a reference's `(frames, codebooks)`.

        The text is left to the cues. A model that sees all of it here learns its clips by heart.
        """
        voice = self._encoded(speaker or "") if reference is None else self.speech(reference)
        return [*self._opening, self._text_start, *voice, self._speech_start]

    def cue_tokens(self, cues: Sequence[str]) -> list[list[int]]:
        tokens: list[list[int]] = self.tokenizer(list(cues), **_AS_PLAIN_TEXT)["input_ids"]
        return tokens

    def most_tokens_between(self, cues: Sequence[str], frames: int) -> int:
        """The most tokens that cues and durations add to a row of so many frames."""
        return sum(map(len, self.cue_tokens(cues))) + len(cues) + frames // LONGEST_DURATION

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

    def interleaved(
        self, prompt: Sequence[int], cues: Sequence[str], spans: Sequence[np.ndarray]
    ) -> TokenRow:
        """Each cue, the duration of its span, and that span's `(frames, codebooks)` codes."""
        tokens = list(prompt)
        for cue, codes in zip(self.cue_tokens(cues), spans, strict=True):
            tokens += cue
            for start in range(0, len(codes) + 1, LONGEST_DURATION):
                part = codes[start : start + LONGEST_DURATION]
                tokens += [self.durations[len(part)], *self.speech(part)]
        return TokenRow([*tokens, self.end], len(prompt), sum(map(len, spans)))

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
        tokens: list[int] = self.tokenizer(text, **_AS_PLAIN_TEXT)["input_ids"]
        return tokens
