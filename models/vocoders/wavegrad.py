"""WaveGrad (Chen et al., arXiv 2009.00713): a diffusion model, told a continuous noise level."""

import math
from collections.abc import Sequence
from itertools import accumulate
from operator import mul

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.layers.convolution import Conv, zeroed
from models.vocoders.conditioning import repeated, standardised
from models.vocoders.envelope import EDGE_FRAMES, SpectralEnvelope
from models.vocoders.settings import WaveGradSettings
from utils.settings import AudioSettings

_SLOPE = 0.2
# The fastest wave of the level's embedding turns by this, per unit of the level or of its angle.
_LEVEL_RATE, _ANGLE_RATE = 5000, 20
# Most of a residual's power is noise in the high bands, which would drown what can be learnt.
_LOW_BAND_HERTZ, _LOW_BAND_WEIGHT = 2750, 7.0


class Film(nn.Module):
    """Feature-wise modulation of an upsampling block, by the noisy audio and its level."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.input = Conv(inputs, inputs, 3)
        self.output = Conv(inputs, 2 * outputs, 3)

    def forward(self, x: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
        """A scale and a shift, each `(batch, time, outputs)`. `(batch,)` positions are levels."""
        rates = torch.logspace(0, -4, x.shape[2] // 2 + 1, device=x.device)[:-1]
        angles = position[:, None, None] * rates
        x = F.leaky_relu(self.input(x), _SLOPE) + torch.cat([angles.sin(), angles.cos()], dim=2)
        scale, shift = self.output(x).chunk(2, dim=2)
        return 1 + scale, shift


class UpBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, rate: int, dilations: Sequence[int]) -> None:
        super().__init__()
        self.rate = rate
        self.shortcut = Conv(inputs, outputs)
        self.convs = nn.ModuleList(
            Conv(outputs if index else inputs, outputs, 3, dilation=dilation)
            for index, dilation in enumerate(dilations)
        )

    def forward(self, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        """`(batch, time, inputs)` to `(batch, time * rate, outputs)`."""

        def modulated(index: int, hidden: Tensor) -> Tensor:
            return self.convs[index](F.leaky_relu(torch.addcmul(shift, scale, hidden), _SLOPE))

        first = self.convs[0](repeated(F.leaky_relu(x, _SLOPE), self.rate))
        x = repeated(self.shortcut(x), self.rate) + modulated(1, first)
        return x + modulated(3, modulated(2, x))


class DownBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, rate: int) -> None:
        super().__init__()
        self.rate = rate
        self.shortcut = Conv(inputs, outputs)
        self.convs = nn.ModuleList(
            Conv(inputs if dilation == 1 else outputs, outputs, 3, dilation=dilation)
            for dilation in (1, 2, 4)
        )

    def forward(self, x: Tensor) -> Tensor:
        """`(batch, time, inputs)` to `(batch, time / rate, outputs)`."""
        branch = x = x[:, :: self.rate]
        for conv in self.convs:
            branch = conv(F.leaky_relu(branch, _SLOPE))
        return self.shortcut(x) + branch


class WaveGrad(nn.Module):
    """A schedule is each step's noise variance, beta. A level is the clean signal's amplitude.

    With an `envelope`, that signal is the residual. The layers then predict the velocity (Salimans
    and Ho, arXiv 2202.00512), which is 0 for plain noise, so they start at a whisper of the mel.
    """

    levels: Tensor

    def __init__(self, audio: AudioSettings, sizes: WaveGradSettings) -> None:
        super().__init__()
        self.envelope = SpectralEnvelope(audio) if sizes.envelope else None
        self.low_band_samples = max(1, round(audio.sample_rate / _LOW_BAND_HERTZ))
        self.hop_length = math.prod(sizes.upsample_rates)
        self.schedule: Sequence[float] = sizes.inference_schedule.variances()
        levels = _levels(sizes.training_schedule.variances())
        self.register_buffer("levels", torch.tensor(levels), persistent=False)
        rates = sizes.upsample_rates
        up, down = [sizes.channels, *sizes.upsample_channels], sizes.downsample_channels
        self.mel_input = Conv(audio.n_mels, sizes.channels, 3)
        self.up = nn.ModuleList(
            UpBlock(up[i], up[i + 1], rate, (1, 2, 1, 2) if i < 2 else (1, 2, 4, 8))
            for i, rate in enumerate(rates)
        )
        self.down = nn.ModuleList([Conv(1, down[0], 5)])
        self.down.extend(DownBlock(down[i - 1], down[i], rates[-i]) for i in range(1, len(rates)))
        self.films = nn.ModuleList(map(Film, down, reversed(sizes.upsample_channels)))
        self.output = zeroed(Conv(up[-1], 1, 3))

    def forward(self, mel: Tensor, audio: Tensor) -> Tensor:
        """The loss, on `(batch, mels, frames)` and the `(batch, 1, samples)` that it stands for."""
        clean = audio
        if self.envelope is not None:
            clean = self.envelope.residual(audio, mel)
            mel = mel[..., EDGE_FRAMES:-EDGE_FRAMES]
        level = self.draw_levels(len(clean))
        noise = torch.randn_like(clean)
        amplitude = level[:, None, None]
        noisy = amplitude * clean + (1 - amplitude.square()).sqrt() * noise
        error = self.predict_noise(mel, noisy, level) - noise
        if self.envelope is None:
            return error.abs().mean()
        # The velocity's error also counts at the noisiest steps, in which the pitch is decided.
        error = error / amplitude
        low_band_error = self._moving_mean(self._moving_mean(error))
        return error.abs().mean() + _LOW_BAND_WEIGHT * low_band_error.abs().mean()

    def _moving_mean(self, signal: Tensor) -> Tensor:
        return F.avg_pool1d(signal, self.low_band_samples, stride=1)

    def draw_levels(self, count: int) -> Tensor:
        """Draws `(count,)` levels anywhere within random steps, so that any schedule will serve."""
        step = torch.randint(1, len(self.levels), (count,), device=self.levels.device)
        within = torch.rand(count, device=self.levels.device)
        return self.levels[step].lerp(self.levels[step - 1], within)

    def predict_noise(self, mel: Tensor, noisy: Tensor, level: Tensor) -> Tensor:
        """The unit Gaussian noise in `(batch, 1, samples)`, at `(batch,)` levels."""
        if self.envelope is None:
            return self._through_layers(mel, noisy, _LEVEL_RATE * level)
        velocity = self._through_layers(mel, noisy, _ANGLE_RATE * level.acos())
        amplitude = level[:, None, None]
        return (1 - amplitude.square()).sqrt() * noisy + amplitude * velocity

    def _through_layers(self, mel: Tensor, noisy: Tensor, position: Tensor) -> Tensor:
        x = noisy.mT
        modulations = []
        for down, film in zip(self.down, self.films, strict=True):
            x = down(x)
            modulations.append(film(x, position))
        x = self.mel_input(standardised(mel))
        for up in self.up:
            x = up(x, *modulations.pop())
        return self.output(x).float().mT

    @torch.no_grad()
    def synthesize(self, mel: Tensor, schedule: Sequence[float] | None = None) -> Tensor:
        """`(batch, mels, frames)` to `(batch, 1, samples)`, by the model's schedule or another."""
        schedule = schedule or self.schedule
        levels = _levels(schedule)
        signal = torch.randn(len(mel), 1, mel.shape[2] * self.hop_length, device=mel.device)
        if self.envelope is None:
            # Speech is quiet, so this is the last step's spread even where that is not pure noise.
            signal = signal * math.sqrt(1 - levels[-1] ** 2)
        for step, beta in reversed(list(enumerate(schedule, start=1))):
            next_variance = 1 - levels[step - 1] ** 2
            variance = next_variance + beta * (1 - next_variance)
            noise = self.predict_noise(mel, signal, mel.new_full((len(mel),), levels[step]))
            signal = (signal - beta / math.sqrt(variance) * noise) / math.sqrt(1 - beta)
            # The first is exact for a signal that the mel decides, and the second for plain noise.
            added_variance = beta * next_variance / variance if self.envelope is None else beta
            signal = signal + math.sqrt(added_variance) * torch.randn_like(signal)
        audio = signal if self.envelope is None else self.envelope(signal, mel)
        return audio.clamp(-1, 1)


def _levels(schedule: Sequence[float]) -> list[float]:
    """The clean audio's amplitude after 0, 1, 2, ... steps."""
    return list(accumulate((math.sqrt(1 - beta) for beta in schedule), mul, initial=1.0))
