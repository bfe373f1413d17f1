"""The random-window discriminators of GAN-TTS (Bińkowski et al., arXiv 1909.11646)."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from einops import rearrange, reduce
from torch import Tensor, nn

from models.layers.convolution import Conv
from models.vocoders.conditioning import standardised


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, pool: int = 1, mels: int = 0) -> None:
        super().__init__()
        self.pool = pool
        self.first = Conv(inputs, outputs, 3)
        self.second = Conv(outputs, outputs, 3, dilation=2)
        self.shortcut = Conv(inputs, outputs)
        self.mel = Conv(mels, outputs) if mels else None

    def forward(self, x: Tensor, mel: Tensor | None) -> Tensor:
        """`(batch, time, inputs)` to `(batch, time / pool, outputs)`, at the rate of `mel`."""
        x = reduce(x, "b (t pool) c -> b t c", "mean", pool=self.pool)
        branch = self.first(F.relu(x))
        if self.mel is not None:
            branch = branch + self.mel(mel)
        return self.shortcut(x) + self.second(F.relu(branch))


class RandomWindow(nn.Module):
    """Scores `size` samples from a random frame on; with `mels`, also whether they suit the mel.

    Every window is folded into channels until it is two hops long, so that all cost alike.
    """

    def __init__(self, size: int, hop_length: int, channels: int, mels: int) -> None:
        super().__init__()
        self.hop_length = hop_length
        self.frames = size // hop_length
        self.folds = self.frames // 2
        pools = _factors(hop_length // self.folds) if mels else _factors(2 * hop_length)[:2]
        plain = len(pools) - 1 if mels else len(pools)  # pooling blocks that do not read the mel
        widths = [channels] + [2 * channels] * (plain // 2) + [4 * channels] * ((plain + 1) // 2)
        blocks = [Block(self.folds, channels)]
        for (inputs, outputs), pool in zip(pairwise(widths), pools, strict=False):
            blocks.append(Block(inputs, outputs, pool))
        width = widths[-1] * (2 if mels else 1)
        if mels:
            blocks.append(Block(widths[-1], width, pools[-1], mels))
        self.blocks = nn.ModuleList([*blocks, Block(width, width), Block(width, width)])
        self.score = Conv(width, 1)

    def forward(self, real: Tensor, fake: Tensor, mel: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Each block's output and the score, for the same window of two `(batch, 1, samples)`."""
        first = int(torch.randint(mel.shape[2] - self.frames + 1, ()))
        mel = standardised(mel[:, :, first : first + self.frames])
        window = slice(first * self.hop_length, (first + self.frames) * self.hop_length)
        on_real, on_fake = (self._layers(audio[:, 0, window], mel) for audio in (real, fake))
        return list(zip(on_real, on_fake, strict=True))

    def _layers(self, audio: Tensor, mel: Tensor) -> list[Tensor]:
        x = rearrange(audio, "b (t fold) -> b t fold", fold=self.folds)
        outputs = []
        for block in self.blocks:
            x = block(x, mel)
            outputs.append(x)
        return [*outputs, self.score(x.mean(1, keepdim=True))]


def fits(size: int, hop_length: int) -> bool:
    """Whether a window folds to two hops, and then pools to whole frames."""
    return size % (2 * hop_length) == 0 and hop_length % (size // (2 * hop_length)) == 0


def _factors(number: int) -> list[int]:
    """Factorises a number, with large factors first, as in 8, 4, 2, 2, 2."""
    factors = [8, 4] if number % 32 == 0 else [4] if number % 4 == 0 else []
    for factor in factors:
        number //= factor
    for prime in range(2, number + 1):
        while number % prime == 0:
            factors.append(prime)
            number //= prime
    return factors or [1]
