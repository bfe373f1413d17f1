"""WaveRNN's output distributions over one sample in [-1, 1].

Each takes `size` parameters on the last axis. `encode` gives a sample as the network is fed it,
which is also the form that `log_likelihood` takes and `draw` returns; `decode` undoes that.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

_HALF_STEP = 1 / 65535  # between 16-bit samples
# An untrained network then starts near the level of speech, and not ten times louder.
USUAL_SCALE = 0.05


class Bits:
    """A class for each of `2 ** bits` values, evenly spaced or on the mu-law curve."""

    def __init__(self, bits: int, mu_law: bool) -> None:
        self.size = 2**bits
        self._mu = 2**bits - 1
        self._mu_law = mu_law

    def encode(self, audio: Tensor) -> Tensor:
        if self._mu_law:
            audio = audio.sign() * (self._mu * audio.abs()).log1p() / math.log1p(self._mu)
        return 2 * self._classes(audio) / self._mu - 1

    def decode(self, samples: Tensor) -> Tensor:
        if not self._mu_law:
            return samples
        return samples.sign() * (samples.abs() * math.log1p(self._mu)).expm1() / self._mu

    def log_likelihood(self, parameters: Tensor, samples: Tensor) -> Tensor:
        return parameters.log_softmax(-1).gather(-1, self._classes(samples)[..., None])[..., 0]

    def draw(self, parameters: Tensor) -> Tensor:
        return 2 * _choose(parameters)[..., 0] / self._mu - 1

    def _classes(self, samples: Tensor) -> Tensor:
        return ((samples + 1) * self._mu / 2 + 0.5).long()


class _Continuous:
    def encode(self, audio: Tensor) -> Tensor:
        return audio

    def decode(self, samples: Tensor) -> Tensor:
        return samples


class LogisticMixture(_Continuous):
    """Discretised to 16 bits (Salimans et al., arXiv 1701.05517)."""

    def __init__(self, mixtures: int) -> None:
        self.size = 3 * mixtures

    def log_likelihood(self, parameters: Tensor, samples: Tensor) -> Tensor:
        logits, means, scales = self._split(parameters)
        samples = samples[..., None]
        below = F.logsigmoid((samples + _HALF_STEP - means) / scales)
        above = F.logsigmoid((means - samples + _HALF_STEP) / scales)
        # The difference of two sigmoids as a product, which stays exact however small it is.
        between = below + above + (-(-2 * _HALF_STEP / scales).expm1()).log()
        edge = 1 - _HALF_STEP
        masses = torch.where(samples < -edge, below, torch.where(samples > edge, above, between))
        return (logits.log_softmax(-1) + masses).logsumexp(-1)

    def draw(self, parameters: Tensor) -> Tensor:
        logits, means, scales = self._split(parameters)
        drawn = means + scales * torch.rand_like(means).logit(1e-5)
        return drawn.gather(-1, _choose(logits))[..., 0].clamp(-1, 1)

    def _split(self, parameters: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits, means, log_scales = parameters.chunk(3, dim=-1)
        return logits, USUAL_SCALE * means, USUAL_SCALE * log_scales.clamp(-12, 8).exp()


class Gaussian(_Continuous):
    """A Gaussian whose deviation has a floor, or silence would earn an unbounded likelihood."""

    size = 2

    def log_likelihood(self, parameters: Tensor, samples: Tensor) -> Tensor:
        mean, deviation = self._split(parameters)
        error = (samples - mean) / deviation
        return -error.square() / 2 - deviation.log() - math.log(2 * math.pi) / 2

    def draw(self, parameters: Tensor) -> Tensor:
        mean, deviation = self._split(parameters)
        return (mean + deviation * torch.randn_like(mean)).clamp(-1, 1)

    def _split(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_deviation = parameters.unbind(-1)
        return USUAL_SCALE * mean, USUAL_SCALE * log_deviation.clamp(max=8).exp() + math.exp(-7)


Distribution = Bits | LogisticMixture | Gaussian


def _choose(logits: Tensor) -> Tensor:
    """`(..., choices)` to `(..., 1)` indices, drawn by Gumbel's method."""
    return (logits - torch.empty_like(logits).exponential_().log()).argmax(-1, keepdim=True)
