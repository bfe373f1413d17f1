"""Two ways to extract a recording's prosody, and to predict it from text.

`forward` returns the recording's prosody, to add to the `(batch, tokens, channels)` text states,
and the `(batch,)` loss of predicting it. `predict` returns the prosody from the text alone.
"""

import math
from itertools import pairwise

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from models.acoustic.attention import sinusoids
from models.acoustic.settings import ProsodySettings
from models.acoustic.stacks import ConvBlock
from models.acoustic.variances import Timing
from models.layers.sequences import clip_means

_MIN_LOG_STD = math.log(0.02)


class BidirectionalGru(nn.Module):
    """A GRU in both directions that never reads padding."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.gru = nn.GRU(inputs, outputs // 2, batch_first=True, bidirectional=True)

    def forward(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """`(batch, time, outputs)`, and the last states as `(batch, outputs)`."""
        packed = pack_padded_sequence(x.float(), lengths.cpu(), True, enforce_sorted=False)
        with torch.autocast(x.device.type, enabled=False):
            states, last = self.gru(packed)
        states, _ = pad_packed_sequence(states, True, total_length=x.shape[1])
        return states, rearrange(last, "direction b c -> b (direction c)")


class MelConvolutions(nn.Module):
    """3x3 convolutions that each halve the bands. The first also sees coordinates (CoordConv)."""

    def __init__(self, mels: int, widths: list[int]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Conv2d(inputs, outputs, 3, (1, 2), 1) for inputs, outputs in pairwise([3, *widths])
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for width in widths)
        self.outputs = widths[-1] * math.ceil(mels / 2 ** len(widths))

    def forward(self, mel: Tensor, mask: Tensor) -> Tensor:
        """`(batch, frames, mels)` to `(batch, frames, outputs)`."""
        time = 2 * mask.cumsum(1) / mask.sum(1, keepdim=True) - 1
        band = torch.linspace(-1, 1, mel.shape[2], device=mel.device)
        x = torch.stack(torch.broadcast_tensors(mel, time, band), 3)
        for layer, norm in zip(self.layers, self.norms, strict=True):
            image = rearrange(x * mask[..., None], "b t f c -> b c t f")
            x = norm(rearrange(layer(image), "b c t f -> b t f c")).relu()
        return x.flatten(2)


class Blur(nn.Module):
    """In training, hides a `share` of the phones' vectors, and adds noise to the others.

    Exact vectors would give the phone away, and the decoder would never learn to read the text.
    """

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share

    def forward(self, vectors: Tensor) -> Tensor:
        if not (self.training and self.share):
            return vectors
        shown = torch.rand_like(vectors[..., :1]) >= self.share
        return (vectors + self.share * torch.randn_like(vectors)) * shown


class MixtureProsody(nn.Module):
    """A vector for each phone, drawn from Gaussians (Du and Yu, 2021, arXiv 2102.00851)."""

    def __init__(self, channels: int, mels: int, sizes: ProsodySettings) -> None:
        super().__init__()
        width = sizes.channels
        self.width = sizes.phone_channels
        self.components = sizes.components
        self.convolutions = MelConvolutions(mels, [8, 8])
        self.summary = BidirectionalGru(self.convolutions.outputs, width)
        self.narrow = nn.Linear(width, self.width)
        self.widen = nn.Linear(self.width, channels)
        self.first = ConvBlock(channels, width, 9, sizes.dropout)
        self.second = ConvBlock(width, width, 5, sizes.dropout)
        self.gru = nn.GRU(width + self.width, width, batch_first=True)
        self.head = nn.Linear(width, self.components * (1 + 2 * self.width))
        self.blur = Blur(sizes.blur)

    def forward(self, text: Tensor, mel: Tensor, timing: Timing) -> tuple[Tensor, Tensor]:
        vectors = self._phone_vectors(mel, timing)
        mask = timing.token_mask
        target = vectors.detach()
        previous = F.pad(target, (0, 0, 1, 0))[:, :-1]
        log_weights, mean, log_std, _ = self._mixture(self._encode_text(text, mask), previous, None)
        distance = ((target[:, :, None] - mean) / log_std.exp()).square()
        log_densities = -(log_std + (distance + math.log(math.tau)) / 2).sum(3)
        nll = -(log_weights + log_densities).logsumexp(2, keepdim=True)
        return self.widen(self.blur(vectors)), clip_means(nll, mask)

    def predict(self, text: Tensor, mask: Tensor, noise: float) -> Tensor:
        """Draws each phone's vector in turn; without `noise`, the likeliest Gaussian's mean."""
        vectors = [text.new_zeros(len(text), 1, self.width)]
        state = None
        for token in self._encode_text(text, mask).split(1, dim=1):
            log_weights, mean, log_std, state = self._mixture(token, vectors[-1], state)
            gumbel = -torch.empty_like(log_weights).exponential_().log()
            chosen = (log_weights + noise * gumbel).argmax(2)[..., None, None]
            drawn = mean + noise * log_std.exp() * torch.randn_like(mean)
            vectors.append(drawn.take_along_dim(chosen, 2)[:, :, 0].clamp(-1, 1))
        return self.widen(torch.cat(vectors[1:], 1))

    def _phone_vectors(self, mel: Tensor, timing: Timing) -> Tensor:
        """`(batch, tokens, width)`, each from its own frames; zeros for a token without any."""
        frames = self.convolutions(mel, timing.frame_mask)
        durations = timing.durations
        clips, tokens = durations.nonzero(as_tuple=True)
        lengths = durations[clips, tokens]
        starts = durations.cumsum(1)[clips, tokens] - lengths
        indices = starts[:, None] + torch.arange(int(lengths.max()), device=mel.device)
        _, last = self.summary(frames[clips[:, None], indices.clamp(max=mel.shape[1] - 1)], lengths)
        vectors = mel.new_zeros(*durations.shape, self.width)
        return vectors.index_put((clips, tokens), self.narrow(last).float().tanh())

    def _encode_text(self, text: Tensor, mask: Tensor) -> Tensor:
        return self.second(self.first(text.detach(), mask), mask)

    def _mixture(self, text: Tensor, previous: Tensor, state: Tensor | None) -> tuple[Tensor, ...]:
        with torch.autocast(text.device.type, enabled=False):
            states, state = self.gru(torch.cat([text.float(), previous], 2), state)
            outputs = self.head(states).unflatten(2, (self.components, -1))
        logits, mean, log_std = outputs.split([1, self.width, self.width], 3)
        log_std = _MIN_LOG_STD + F.softplus(log_std + 2)
        return logits[..., 0].log_softmax(2), mean, log_std, state


class ReferenceProsody(nn.Module):
    """Style tokens per clip, and a few values per phone (Liu et al., 2021, arXiv 2110.12612)."""

    def __init__(self, channels: int, mels: int, sizes: ProsodySettings) -> None:
        super().__init__()
        width = sizes.channels
        self.convolutions = MelConvolutions(mels, [width // n for n in (8, 8, 4, 4, 2, 2)])
        self.reference = BidirectionalGru(self.convolutions.outputs, width // 4)
        self.style_tokens = nn.Parameter(0.5 * torch.randn(sizes.style_tokens, channels))
        self.style_query = nn.Linear(width // 4, channels)
        self.phone_query = nn.Linear(channels, width)
        self.phone_key = nn.Linear(width // 4, width)
        self.phone_value = nn.Linear(width // 4, sizes.phone_channels)
        self.widen = nn.Linear(sizes.phone_channels, channels)
        self.first = ConvBlock(channels, width, 3, sizes.dropout)
        self.second = ConvBlock(width, width, 3, sizes.dropout)
        self.reader = BidirectionalGru(width, width)
        self.style_head = nn.Linear(width, channels)
        self.phone_head = nn.Linear(width, sizes.phone_channels)
        self.blur = Blur(sizes.blur)

    def forward(self, text: Tensor, mel: Tensor, timing: Timing) -> tuple[Tensor, Tensor]:
        mask, frame_mask = timing.token_mask, timing.frame_mask
        frames, last = self.reference(self.convolutions(mel, frame_mask), frame_mask.sum((1, 2)))
        tokens = self.style_tokens.tanh()
        style_scores = self.style_query(last[:, None]) @ tokens.T / tokens.shape[1] ** 0.5
        style = style_scores.softmax(2) @ tokens
        # Queries and keys know their token's position, so that a phone soon finds its frames.
        token_ids = torch.arange(text.shape[1], device=text.device)
        positions = sinusoids(token_ids, self.phone_key.out_features)
        query = self.phone_query(text) + positions
        key = self.phone_key(frames) + positions[timing.frame_tokens]
        value = self.phone_value(frames).float()
        phones = F.scaled_dot_product_attention(query, key, value, frame_mask.mT).tanh()
        predicted_style, predicted_phones = self._style_and_phones(text, mask)
        loss = (predicted_style - style.detach()).float().abs().mean((1, 2))
        loss = loss + clip_means((predicted_phones - phones.detach()).abs(), mask)
        return style + self.widen(self.blur(phones)), loss

    def predict(self, text: Tensor, mask: Tensor, noise: float) -> Tensor:
        style, phones = self._style_and_phones(text, mask)
        return style + self.widen(phones)

    def _style_and_phones(self, text: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.second(self.first(text.detach(), mask), mask)
        states, last = self.reader(hidden, mask.sum((1, 2)))
        return self.style_head(last[:, None]), self.phone_head(states)
