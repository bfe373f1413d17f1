"""WaveRNN (Kalchbrenner et al., arXiv 1802.08435), in its common form with two residual GRUs."""

import math

import torch
import torch.nn.functional as F
import torchaudio.functional
from einops import rearrange
from torch import Tensor, nn

from models.vocoders.conditioning import SmoothUpsampler, repeated, standardised
from models.vocoders.crossfades import join_pieces
from models.vocoders.sample_distributions import Distribution
from models.vocoders.settings import WaveRnnSettings

CONTEXT_FRAMES = 2  # the extra mel frames that the network reads on each side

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
    def __init__(self, mels: int, distribution: Distribution, sizes: WaveRnnSettings) -> None:
        super().__init__()
        channels = sizes.channels
        self.distribution, self.preemphasis = distribution, sizes.preemphasis
        self.fold_samples, self.fold_overlap = sizes.fold_samples, sizes.fold_overlap
        self.hop_length = math.prod(sizes.upsample_rates)
        share = sizes.auxiliary_channels // 4
        self._shares = [mels + share, share, share, share]  # of the conditioning, for each layer
        self.upsampler = SmoothUpsampler(sizes.upsample_rates)
        self.auxiliary = AuxiliaryNet(mels, sizes.auxiliary_channels, sizes.auxiliary_layers)
        self.input = nn.Linear(1 + mels + share, channels)
        self.first_gru = nn.GRU(channels, channels, batch_first=True)
        self.second_gru = nn.GRU(channels + share, channels, batch_first=True)
        self.hidden = nn.ModuleList(nn.Linear(channels + share, channels) for _ in range(2))
        self.output = nn.Linear(channels, distribution.size)

    def forward(self, mel: Tensor, audio: Tensor) -> Tensor:
        """The loss in nats per sample of `(batch, 1, samples)`. `mel` has its context frames."""
        audio = torchaudio.functional.preemphasis(audio[:, 0], self.preemphasis)
        samples = self.distribution.encode(audio.clamp(-1, 1))
        parameters, _ = self.predict(F.pad(samples, (1, -1)), self.conditioning(mel))
        return -self.distribution.log_likelihood(parameters, samples).mean()

    def conditioning(self, mel: Tensor) -> Tensor:
        """`(batch, mels, frames + 2 * CONTEXT_FRAMES)` to `(batch, samples, channels)`."""
        mel = standardised(mel)
        context = CONTEXT_FRAMES * self.hop_length
        auxiliary = repeated(self.auxiliary(mel), self.hop_length)
        return torch.cat([self.upsampler(mel)[:, context:-context], auxiliary], dim=2)

    def predict(
        self, previous: Tensor, conditioning: Tensor, state: State = (None, None)
    ) -> tuple[Tensor, State]:
        """The distribution's parameters after each of `(batch, samples)` encoded samples."""
        first, second, *later = conditioning.split(self._shares, dim=2)
        x = self.input(torch.cat([previous[:, :, None], first], dim=2))
        # Autocast runs cuDNN's GRUs in fp16 even under bf16, which scales no loss.
        with torch.autocast(x.device.type, enabled=False):
            change, first_state = self.first_gru(x.float(), state[0])
            x = x + change
            change, second_state = self.second_gru(torch.cat([x, second], dim=2), state[1])
            x = x + change
        for layer, share in zip(self.hidden, later, strict=True):
            x = F.relu(layer(torch.cat([x, share], dim=2)))
        return self.output(x).float(), (first_state, second_state)

    @torch.no_grad()
    def generate(self, conditioning: Tensor) -> Tensor:
        """`(batch, samples)` encoded samples, each drawn after the one before."""
        samples = conditioning.new_zeros(len(conditioning), conditioning.shape[1] + 1)
        state: State = (None, None)
        for time, step_conditioning in enumerate(conditioning.split(1, dim=1)):
            parameters, state = self.predict(samples[:, time, None], step_conditioning, state)
            samples[:, time + 1] = self.distribution.draw(parameters[:, 0])
        return samples[:, 1:]

    @torch.no_grad()
    def synthesize(self, mel: Tensor) -> Tensor:
        """`(batch, mels, frames)` to `(batch, 1, samples)`.

        Overlapping folds are generated side by side. In each overlap, the later fold takes the
        first half to warm up, and the two are crossfaded in the second.
        """
        conditioning = self.conditioning(F.pad(mel, [CONTEXT_FRAMES] * 2, mode="replicate"))
        length = conditioning.shape[1]
        overlap = self.fold_overlap
        warm_up = overlap // 2
        stride = self.fold_samples + overlap
        count = math.ceil((length - overlap) / stride)
        if count <= 1:
            audio = self.distribution.decode(self.generate(conditioning))
        else:
            conditioning = F.pad(conditioning, (0, 0, 0, count * stride + overlap - length))
            folds = conditioning.unfold(1, stride + overlap, stride)
            samples = self.generate(rearrange(folds, "b fold c t -> (fold b) t c"))
            first, *later = self.distribution.decode(samples).chunk(count)
            pieces = [first, *(piece[:, warm_up:] for piece in later)]
            audio = torch.cat(list(join_pieces(pieces, overlap - warm_up)), dim=1)[:, :length]
        return torchaudio.functional.deemphasis(audio, self.preemphasis)[:, None]
