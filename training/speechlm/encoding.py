"""The codes of a corpus's clips, and variants of them that a model cannot learn by heart."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from data.cache import Features, digest, load_arrays
from data.clips import Clip, cached
from data.code_digest import code_digest
from inference.speechlm.codecs import Codec, SourceFilterCodec
from training.speechlm.codec_fitting import measured_frames, sound_settings
from training.speechlm.settings import SpeechLmRunSettings

_MAX_STRETCH = 0.08  # by which a variant is longer or shorter than its recording


class Encoded(NamedTuple):
    codes: np.ndarray  # (frames, codebooks)
    # Where the codes begin in the recording, and how far each frame goes on, in mel frames.
    start: float
    stride: float

    def spans(self, durations: Sequence[int]) -> list[np.ndarray]:
        """The codes of each of the aligner's `durations`, which count mel frames."""
        # Rounding the ends, and not the durations, keeps the errors from adding up.
        ends = np.rint((np.cumsum(durations[:-1]) - self.start) / self.stride)
        return np.split(self.codes, ends.clip(0).astype(int))


def codes_identity(codec: Codec, config: SpeechLmRunSettings) -> dict[str, object]:
    """All that a clip's codes depend on, beside its recording."""
    code = code_digest(type(codec), type(codec.network))
    return sound_settings(config) | {"codec": codec.digest(), "code": code}


class ClipEncoder:
    """It caches the slow part: the source-filter codec's analysis, and any other codec's codes."""

    def __init__(self, codec: Codec, clips: Sequence[Clip], config: SpeechLmRunSettings) -> None:
        self._codec = codec
        self._config = config
        self._stride = codec.hop_length / config.audio.hop_length

        def encode(clip: Clip) -> Features:
            codes = np.ascontiguousarray(codec.encode(clip.audio()), np.int32)
            return Features({}, {"codes": codes})

        if isinstance(codec, SourceFilterCodec):
            self._entries = measured_frames(clips, config)
        else:
            self._entries = cached(clips, "codes", codes_identity(codec, config), encode)

    def original(self, clip: Clip) -> Encoded:
        arrays = load_arrays(self._entries[clip.row])
        if not isinstance(self._codec, SourceFilterCodec):
            return Encoded(arrays["codes"], 0, self._stride)
        codes = self._codec.network.quantiser.encode(torch.from_numpy(arrays["frames"]))
        # The analysis pads a very short clip.
        return Encoded(codes.numpy()[: self._codec.frames_in(clip.samples)], 0, self._stride)

    def variants(self, clip: Clip) -> Iterator[Encoded]:
        """The clip at `clip_variants` other tempos, with other frames stacked, and with dither."""
        if not self._config.clip_variants:
            return
        assert isinstance(self._codec, SourceFilterCodec)
        frames = torch.from_numpy(load_arrays(self._entries[clip.row])["frames"])
        seed = int(digest([self._config.seed, clip.sound.facts["content"]]), 16) % 2**32
        generator = torch.Generator().manual_seed(seed)
        for _ in range(self._config.clip_variants):
            tempo_draw, start_draw = torch.rand(2, generator=generator).tolist()
            tempo = 1 + _MAX_STRETCH * (2 * tempo_draw - 1)
            start = start_draw * self._stride
            chosen = torch.arange(start, len(frames) - 0.5, tempo).long()
            codes = self._codec.network.quantiser.encode(frames[chosen], dither=generator)
            yield Encoded(codes.numpy(), start, tempo * self._stride)
