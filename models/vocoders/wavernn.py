"""WaveRNN (Kalchbrenner et al., arXiv 1802.08435), in its common form with two residual GRUs.

A multi-band one (Yu et al., arXiv 1909.01700) draws a sample in each of four bands at every step.
A pitch period is then a quarter as many steps to remember, and a second a quarter as many to take.
"""

import math

import torch
import torch.nn.functional as F
import torchaudio.functional
from einops import rearrange
from torch import Tensor, nn

from models.vocoders.conditioning import SmoothUpsampler, repeated, standardised
from models.vocoders.crossfades import join_pieces
from models.vocoders.envelope import EDGE_FRAMES, SpectralEnvelope
from models.vocoders.pqmf import BANDS, merge_bands, split_bands
from models.vocoders.sample_distributions import USUAL_SCALE, Distribution
from models.vocoders.settings import WaveRnnSettings
from utils.settings import AudioSettings

CONTEXT_FRAMES = EDGE_FRAMES  # the extra mel frames that the network reads on each side

_RESIDUAL_SCALE = 0.1  # fits a residual's pulses into [-1, 1]
# The last samples are a few of a hundred inputs, and must be this large for the GRUs to heed them.
_FEEDBACK_SIZE = 5.0

State = tuple[Tensor | None, Tensor | None]


class AuxiliaryNet(nn.Module):
    def __init__(self, mels: int, channels: int, layers: int) -> None:
        super().__init__()

        def normalised(inputs: int, kernel_size: int = 1) -> list[nn.Module]:
            return [nn.Conv1d(inputs, channels, kernel_size, bias=False), nn.BatchNorm1d(channels)]

        self.input = nn.Sequential(*normalised(mels, 2 * CONTEXT_FRAMES + 1), nn.ReLU())
        self.blocks = nn.ModuleList(
            nn.Sequential(*normalised(channels), nn.ReLU(), *normalised(channels))
            for _ in range(layers)
        )
        self.output = nn.Conv1d(channels, channels, 1)

    def forward(self, mel: Tensor) -> Tensor:
        """`(batch, frames + 2 * CONTEXT_FRAMES, mels)` to `(batch, frames, channels)`."""
        x = self.input(mel.mT)
        for block in self.blocks:
            x = x + block(x)
        return self.output(x).mT


class WaveRnn(nn.Module):
    """A step draws one sample of each band. Encoded samples are `(batch, steps, bands)`."""

    def __init__(
        self, audio: AudioSettings, distribution: Distribution, sizes: WaveRnnSettings
    ) -> None:
        super().__init__()
        channels = sizes.channels
        mels = audio.n_mels
        self.distribution = distribution
        self.preemphasis = sizes.preemphasis
        self.bands = BANDS if sizes.multi_band else 1
        self.steps_per_frame = math.prod(sizes.upsample_rates)
        self.fold_steps = math.ceil(sizes.fold_samples / self.bands)
        self.overlap_steps = math.ceil(sizes.fold_overlap / self.bands)
        self.envelope = SpectralEnvelope(audio) if sizes.envelope else None
        self.feedback_gain = 1.0
        if sizes.envelope:
            usual_sample = distribution.encode(torch.tensor(USUAL_SCALE, device="cpu"))
            self.feedback_gain = _FEEDBACK_SIZE / float(usual_sample)

        share = sizes.auxiliary_channels // 4
        self._shares = [mels + share, share, share, share]  # of the conditioning, for each layer
        self.upsampler = SmoothUpsampler(sizes.upsample_rates)
        self.auxiliary = AuxiliaryNet(mels, sizes.auxiliary_channels, sizes.auxiliary_layers)
        self.input = nn.Linear(self.bands + mels + share, channels)
        self.first_gru = nn.GRU(channels, channels, batch_first=True)
        self.second_gru = nn.GRU(channels + share, channels, batch_first=True)
        self.hidden = nn.ModuleList(nn.Linear(channels + share, channels) for _ in range(2))
        self.output = nn.Linear(channels, self.bands * distribution.size)

    def forward(self, mel: Tensor, audio: Tensor) -> Tensor:
        """The loss in nats per sample of `(batch, 1, samples)`. `mel` has its context frames.

        With an `envelope`, the audio covers those frames too.
        """
        samples = self.encode(audio, mel)
        previous = F.pad(samples, (0, 0, 1, -1))
        parameters, _ = self.predict(previous, self.conditioning(mel))
        return -self.distribution.log_likelihood(parameters, samples).mean()

    def encode(self, audio: Tensor, mel: Tensor) -> Tensor:
        """`forward`'s audio as the encoded samples that the network learns to draw."""
        signal = audio
        if self.envelope is not None:
            signal = _RESIDUAL_SCALE * self.envelope.residual(audio, mel)
        signal = torchaudio.functional.preemphasis(signal, self.preemphasis)
        bands = split_bands(signal) if self.bands > 1 else signal
        return self.distribution.encode(bands.mT.clamp(-1, 1))

    def conditioning(self, mel: Tensor) -> Tensor:
        """`(batch, mels, frames + 2 * CONTEXT_FRAMES)` to `(batch, steps, channels)`."""
        mel = standardised(mel)
        context = CONTEXT_FRAMES * self.steps_per_frame
        auxiliary = repeated(self.auxiliary(mel), self.steps_per_frame)
        return torch.cat([self.upsampler(mel)[:, context:-context], auxiliary], dim=2)

    def predict(
        self, previous: Tensor, conditioning: Tensor, state: State = (None, None)
    ) -> tuple[Tensor, State]:
        """The `(batch, steps, bands, parameters)` of the distributions after encoded samples."""
        first, second, *later = conditioning.split(self._shares, dim=2)
        x = self.input(torch.cat([self.feedback_gain * previous, first], dim=2))
        # Autocast runs cuDNN's GRUs in fp16 even under bf16, which scales no loss.
        with torch.autocast(x.device.type, enabled=False):
            change, first_state = self.first_gru(x.float(), state[0])
            x = x + change
            change, second_state = self.second_gru(torch.cat([x, second], dim=2), state[1])
            x = x + change
        for layer, share in zip(self.hidden, later, strict=True):
            x = F.relu(layer(torch.cat([x, share], dim=2)))
        parameters = self.output(x).float().unflatten(2, (self.bands, -1))
        return parameters, (first_state, second_state)

    @torch.no_grad()
    def generate(self, conditioning: Tensor) -> Tensor:
        """Encoded samples, each step's drawn after the one before."""
        batch, steps, _ = conditioning.shape
        samples = conditioning.new_zeros(batch, steps + 1, self.bands)
        state: State = (None, None)
        for step, step_conditioning in enumerate(conditioning.split(1, dim=1)):
            parameters, state = self.predict(samples[:, step, None], step_conditioning, state)
            samples[:, step + 1] = self.distribution.draw(parameters[:, 0])
        return samples[:, 1:]

    @torch.no_grad()
    def synthesize(self, mel: Tensor) -> Tensor:
        """`(batch, mels, frames)` to `(batch, 1, samples)`."""
        conditioning = self.conditioning(F.pad(mel, [CONTEXT_FRAMES] * 2, mode="replicate"))
        bands = self._generate_in_folds(conditioning)
        signal = merge_bands(bands) if self.bands > 1 else bands
        signal = torchaudio.functional.deemphasis(signal, self.preemphasis)
        return signal if self.envelope is None else self.envelope(signal / _RESIDUAL_SCALE, mel)

    def _generate_in_folds(self, conditioning: Tensor) -> Tensor:
        """Decoded samples, as `(batch, bands, steps)`.

        Overlapping folds are generated side by side. In each overlap, the later fold takes the
        first half to warm up, and the two are crossfaded in the second.
        """
        steps = conditioning.shape[1]
        overlap = self.overlap_steps
        warm_up = overlap // 2
        stride = self.fold_steps + overlap
        count = math.ceil((steps - overlap) / stride)
        if count <= 1:
            return self.distribution.decode(self.generate(conditioning)).mT
        conditioning = F.pad(conditioning, (0, 0, 0, count * stride + overlap - steps))
        folds = conditioning.unfold(1, stride + overlap, stride)
        samples = self.generate(rearrange(folds, "b fold c t -> (fold b) t c"))
        first, *later = self.distribution.decode(samples).mT.chunk(count)
        pieces = [first, *(piece[..., warm_up:] for piece in later)]
        return torch.cat(list(join_pieces(pieces, overlap - warm_up)), dim=2)[..., :steps]
