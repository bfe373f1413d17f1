"""What `data` hands to the models: padded batches of text, of its recordings and of their pitch."""

from typing import NamedTuple

from torch import Tensor

# The first symbols. A gap stands before, between and after the words, and may last no time at all.
BLANK, START, GAP, END = "", "<start>", "<gap>", "<end>"
GAPS = (START, GAP, END)
FIRST_SYMBOLS = (BLANK, *GAPS, ",", ".", "?", "!")


class Text(NamedTuple):
    tokens: Tensor  # (batch, tokens): phones and gaps
    marks: Tensor  # (batch, tokens): a phone's stress or tone, and a gap's punctuation
    lengths: Tensor  # (batch,)
    speaker_ids: Tensor  # (batch,)

    @property
    def gaps(self) -> Tensor:
        """`(batch, tokens)`, true where a token is a gap."""
        return (self.tokens > 0) & (self.tokens <= len(GAPS))


class Speech(NamedTuple):
    mel: Tensor  # (batch, mels, frames)
    lengths: Tensor  # (batch,)
    pitch: Tensor  # (batch, frames), in Hz, with lines across what is unvoiced
    voiced: Tensor  # (batch, frames), boolean
    energy: Tensor  # (batch, frames): the logarithm of each spectrum's norm
    durations: Tensor | None  # (batch, tokens), in frames; None if the model is to find them


class PitchTrack(NamedTuple):
    """A recording's pitch and pulses, with which a source-filter decoder trains."""

    pitch: Tensor  # (batch, frames), in Hz
    voiced: Tensor  # (batch, frames), from 0 to 1
    phase: Tensor  # (batch, frames * hop): the distance from the nearest glottal pulse, in periods
