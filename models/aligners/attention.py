"""Attention from frames to tokens by their distance (Badlani et al., 2021, arXiv 2108.10447)."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.aligners.band import best_path
from models.aligners.search import PAUSE, Alignment
from models.aligners.settings import AlignerSettings, DistanceSettings
from models.aligners.stillness import loud_frames, pause_evidence
from models.layers.alignment import search_alignment
from models.layers.convolution import Conv
from models.layers.sequences import length_mask, time_means

BLANK = -1.0  # the published log-weight of falling on no token, in the forward sum

_IMPOSSIBLE = -1e4  # a padding token's log-weight: an infinity would spoil the gradients
# The confidence weighs each run of frames against the tokens within about a minute of it.
_FIT_FRAMES, _FIT_TOKENS = 512, 1024


class Attention(NamedTuple):
    log_weights: Tensor  # (batch, frames, tokens): with the prior, and not normalised after it
    path: Tensor  # (batch, frames, tokens): 0 and 1, whose sums over frames are the durations
    token_lengths: Tensor  # (batch,)
    frame_lengths: Tensor  # (batch,)


class DistanceAttention(nn.Module):
    """The alignment layer alone, which another model can hold and feed with its embeddings."""

    def __init__(self, text_channels: int, mels: int, sizes: DistanceSettings) -> None:
        super().__init__()
        channels = sizes.attention_channels
        self.temperature = sizes.temperature
        self.standardises = sizes.standardise
        self.keys = nn.Sequential(
            Conv(text_channels, 2 * text_channels, sizes.text_kernel),
            nn.ReLU(),
            Conv(2 * text_channels, channels),
        )
        self.queries = nn.Sequential(
            Conv(mels, 2 * channels, 3),
            nn.ReLU(),
            Conv(2 * channels, channels),
            nn.ReLU(),
            Conv(channels, channels),
        )

    def forward(
        self,
        embedded: Tensor,
        token_lengths: Tensor,
        mel: Tensor,
        frame_lengths: Tensor,
        guidance: float = 1.0,
    ) -> Attention:
        """Align `(batch, tokens, text_channels)` with `(batch, mels, frames)`.

        No clip may have fewer frames than tokens. `guidance` fades the prior from 1 to 0.
        """
        token_mask = length_mask(token_lengths, embedded.shape[1])
        frame_mask = length_mask(frame_lengths, mel.shape[2])
        log_weights = self.log_weights(embedded, token_mask, mel, frame_mask)
        if guidance:
            prior = beta_binomial_prior(token_lengths, frame_lengths, *log_weights.shape[1:])
            log_weights = log_weights + (guidance * prior + (1 - guidance) + 1e-8).log()
        path = search_alignment(log_weights.detach(), frame_mask, token_mask)
        return Attention(log_weights, path, token_lengths, frame_lengths)

    def log_weights(
        self, embedded: Tensor, token_mask: Tensor, mel: Tensor, frame_mask: Tensor
    ) -> Tensor:
        """`(batch, frames, tokens)`, normalised over each clip's tokens, without the prior."""
        scores = self.closeness(*self.encode(embedded, token_mask, mel, frame_mask))
        scores = scores.masked_fill(~token_mask.mT, -math.inf)
        return scores.log_softmax(2).masked_fill(~token_mask.mT, _IMPOSSIBLE)

    def encode(
        self, embedded: Tensor, token_mask: Tensor, mel: Tensor, frame_mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`(batch, tokens, channels)` keys and `(batch, frames, channels)` queries."""
        frames = _standardised(mel, frame_mask) if self.standardises else mel.mT + 5
        return self.keys(embedded * token_mask), self.queries(frames * frame_mask)

    def closeness(self, keys: Tensor, queries: Tensor) -> Tensor:
        """`(batch, frames, tokens)` log-weights in float32, before they are normalised."""
        with torch.autocast(keys.device.type, enabled=False):
            keys, queries = keys.float(), queries.float()
            # A query's own length is the same for all tokens, so it drops out of the softmax.
            return self.temperature * (2 * queries @ keys.mT - keys.square().sum(2)[:, None])


def _standardised(mel: Tensor, frame_mask: Tensor) -> Tensor:
    """`(batch, frames, mels)` without each clip's mean spectrum, which is its speaker and room."""
    loud = loud_frames(mel, frame_mask.sum((1, 2)))[..., None]
    centred = mel.mT - time_means(mel.mT, loud)
    variance = time_means(centred.square().mean(2, keepdim=True), loud)
    return centred / (variance + 1e-4).sqrt()


class AttentionAligner(nn.Module):
    """Trains on the phones and a pause at either end. Those two later stand for every pause.

    With several states, a phone has a key for each part of it. One key alone would match only the
    phone's middle, and leave its boundaries to chance.
    """

    def __init__(self, sizes: AlignerSettings, rows: int, mels: int) -> None:
        super().__init__()
        self.pauses = sizes.pauses
        self.phones = nn.Embedding(rows, sizes.text_channels)
        self.state_count = sizes.states
        self.states = None  # what each state adds to its phone's embedding
        if sizes.states > 1:
            offsets = torch.zeros(rows, sizes.states * sizes.text_channels)
            self.states = nn.Embedding.from_pretrained(offsets, freeze=False, padding_idx=PAUSE)
        self.attention = DistanceAttention(sizes.text_channels, mels, sizes)

    def forward(
        self,
        tokens: Tensor,
        token_lengths: Tensor,
        mel: Tensor,
        frame_lengths: Tensor,
        guidance: float = 0.0,
    ) -> Attention:
        """Aligns `(batch, mels, frames)` with `(batch, tokens)`, without their inner pauses.

        The result has a token for each state.
        """
        embedded, kept = self._embedded(tokens, token_lengths)
        # Each state needs a frame, so a very fast clip gets fewer of them.
        counts = (frame_lengths // kept.sum(1)).clamp(1, self.state_count)[:, None]
        places = torch.arange(embedded.shape[1], device=tokens.device)
        chosen = places // counts * self.state_count + places % counts
        embedded = embedded.take_along_dim(chosen.clamp(max=len(places) - 1)[..., None], 1)
        return self.attention(embedded, kept.sum(1) * counts[:, 0], mel, frame_lengths, guidance)

    @torch.no_grad()
    def align(
        self, tokens: Tensor, token_lengths: Tensor, mel: Tensor, frame_lengths: Tensor
    ) -> Alignment:
        """The confidence is the weight on the path's phone, wherever that occurs nearby."""
        embedded, kept = self._embedded(tokens, token_lengths)
        states = self.state_count
        token_mask = length_mask(kept.sum(1) * states, embedded.shape[1])
        frame_mask = length_mask(frame_lengths, mel.shape[2])
        keys, queries = self.attention.encode(embedded, token_mask, mel, frame_mask)
        kept_places = kept.cumsum(1)[..., None, None] - 1
        keys = keys.unflatten(1, (-1, states)).take_along_dim(kept_places, 1)  # one for each token
        ends = torch.stack([torch.zeros_like(token_lengths), token_lengths - 1], 1)
        pause_keys = keys[:, :, 0].take_along_dim(ends[..., None], 1)
        silence = self.attention.closeness(pause_keys, queries).amax(2, keepdim=True)
        evidence = pause_evidence(mel, frame_lengths, self.pauses.sure_frames)[..., None]

        def score(clips: slice, frames: slice, places: slice) -> Tensor:
            # Every path has each frame once, so any baseline gives the path that a softmax would.
            state_keys = keys[clips, places].flatten(1, 2)
            closeness = self.attention.closeness(state_keys, queries[clips, frames])
            speech = (closeness - silence[clips, frames]).unflatten(2, (-1, states))
            are_pauses = tokens[clips, None, places, None] == PAUSE
            return torch.where(are_pauses, evidence[clips, frames, None], speech)

        path = best_path(score, states, tokens, token_lengths, mel, frame_lengths, self.pauses)
        runs = zip(queries.split(_FIT_FRAMES, 1), path.tokens.split(_FIT_FRAMES, 1), strict=True)
        fit = torch.cat([self._log_fit(tokens, keys, pause_keys, *run) for run in runs], 1)
        return Alignment.from_path(path, tokens, frame_lengths, fit.clamp(max=0))

    def _log_fit(
        self, tokens: Tensor, keys: Tensor, pause_keys: Tensor, queries: Tensor, places: Tensor
    ) -> Tensor:
        """The log-weight on the phone at each of `(batch, frames)` places, and on its repeats."""
        nearby = slice(max(0, int(places.min()) - _FIT_TOKENS), int(places.max()) + _FIT_TOKENS)
        phones = tokens[:, nearby].repeat_interleave(self.state_count, dim=1)
        rivals = F.pad(phones, (2, 0), value=PAUSE)[:, None]
        are_rivals = F.pad(phones != PAUSE, (2, 0), value=True)[:, None]
        rival_keys = torch.cat([pause_keys, keys[:, nearby].flatten(1, 2)], 1)
        closeness = self.attention.closeness(rival_keys, queries)
        weights = closeness.masked_fill(~are_rivals, -math.inf).log_softmax(2)
        alike = rivals == tokens.gather(1, places)[..., None]
        return weights.masked_fill(~alike, -math.inf).logsumexp(2)

    def _embedded(self, tokens: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Embeds all tokens but the inner pauses, moved to the front. Also returns their mask.

        The embeddings are `(batch, tokens * states, text_channels)`.
        """
        index = torch.arange(tokens.shape[1], device=tokens.device)
        kept = (tokens != PAUSE) | (index == 0) | (index == lengths[:, None] - 1)
        order = (~kept).byte().argsort(dim=1, stable=True)
        tokens = tokens.gather(1, order)
        if self.states is None:
            return self.phones(tokens), kept
        offsets = self.states(tokens).unflatten(2, (self.state_count, -1))
        return (self.phones(tokens)[:, :, None] + offsets).flatten(1, 2), kept


@torch.no_grad()
def beta_binomial_prior(
    token_lengths: Tensor, frame_lengths: Tensor, frames: int, tokens: int
) -> Tensor:
    """`(batch, frames, tokens)`: for each frame, a distribution over tokens near the diagonal."""
    device = token_lengths.device
    last = token_lengths[:, None, None] - 1
    length = frame_lengths[:, None, None]
    token = torch.arange(tokens, device=device).minimum(last)
    frame = torch.arange(frames, device=device)[:, None].minimum(length - 1)
    # With whole-number parameters, it is a ratio of binomial coefficients.
    log_factorial = torch.arange(1, frames + tokens + 1, dtype=torch.float64).lgamma().to(device)

    def log_choose(a: Tensor, b: Tensor) -> Tensor:
        return log_factorial[a + b] - log_factorial[a] - log_factorial[b]

    ways = log_choose(token, frame) + log_choose(last - token, length - 1 - frame)
    prior = (ways - log_choose(last, length)).exp().float()
    return prior * length_mask(token_lengths, tokens).mT


def forward_sum_loss(attention: Attention, blank: float = BLANK) -> Tensor:
    """Minus the log-probability of all monotonic paths, per token, as a mean over the batch.

    Frames may also fall on a blank, whose log-weight is `blank`.
    """
    log_weights, _, token_lengths, frame_lengths = attention
    batch, _, tokens = log_weights.shape
    log_probabilities = F.pad(log_weights, (1, 0), value=blank).log_softmax(2).transpose(0, 1)
    targets = torch.arange(1, tokens + 1, device=log_weights.device).expand(batch, -1)
    return F.ctc_loss(log_probabilities, targets, frame_lengths, token_lengths)


def binarisation_loss(attention: Attention) -> Tensor:
    """Minus the soft attention's logarithm on the hard path, as a mean over the frames."""
    frames = attention.frame_lengths
    return (binarisation_losses(attention) * frames).sum() / frames.sum()


def binarisation_losses(attention: Attention) -> Tensor:
    """`binarisation_loss` within each clip, as `(batch,)`."""
    soft = attention.log_weights.log_softmax(2).clamp(min=math.log(1e-12))
    return -(soft * attention.path).sum((1, 2)) / attention.frame_lengths
