"""Three Gaussian states in sequence for each phone, trained by alignment search from a flat start.

Likelihood alone does not care which phone a transition belongs to. Two things keep a boundary in
its middle: a phone's outer states lean towards their neighbours, both by the same share, and the
states' own offsets can be trained late, once the phones have settled.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchaudio.functional import create_dct

from models.aligners.band import best_path
from models.aligners.search import PAUSE, Alignment, Path
from models.aligners.settings import AlignerSettings
from models.aligners.stillness import loud_frames, pause_evidence
from models.layers.alignment import gaussian_scores
from models.layers.sequences import length_mask

STATES = 3
_MIN_LOG_STD = math.log(0.2)
# Most silence is far steadier than a short pause, in which the last sound still dies away.
_MIN_PAUSE_LOG_STD = math.log(0.5)
_MAX_DEVIATIONS = 4.0  # features are clipped, or digital silence would be beyond every state
_PRIOR_WEIGHT, _NOISE_WEIGHT = 12.0, 6.0  # in the search, at full guidance


class GaussianAligner(nn.Module):
    dct: Tensor

    def __init__(self, sizes: AlignerSettings, symbols: int, rows: int, mels: int) -> None:
        super().__init__()
        self.symbols = symbols
        self.pauses = sizes.pauses
        width = 3 * sizes.cepstra
        self.register_buffer("dct", create_dct(sizes.cepstra, mels, "ortho"), persistent=False)
        # Both tables hold means, and then logarithms of deviations.
        self.phones = nn.Embedding.from_pretrained(torch.zeros(rows, 2 * width), freeze=False)
        # An offset for each state, and two more for the outer ones at a word's edges.
        offsets = torch.zeros(rows, (STATES + 2) * 2 * width)
        self.states = nn.Embedding.from_pretrained(offsets, freeze=False)
        self.leaning = nn.Parameter(torch.tensor([[0.35], [0.0], [0.0]]).repeat(1, sizes.cepstra))
        self.outer_log_std = nn.Parameter(torch.zeros(width))
        self.phones.weight.data[PAUSE, 0] = -1.5  # all that is known at first: pauses are quiet

    def forward(
        self,
        tokens: Tensor,
        token_lengths: Tensor,
        mel: Tensor,
        frame_lengths: Tensor,
        guidance: float = 0.0,
    ) -> Tensor:
        """Each frame's log-density on the best path: `(batch, frames)`, and 0 in the padding.

        `tokens` is `(batch, tokens)`, and `mel` is `(batch, mels, frames)`. `guidance`, from 1 to
        0, adds a prior for an even pace to the search, and noise, so that it explores.
        """
        with torch.autocast(mel.device.type, enabled=False):
            features = self.features(mel, frame_lengths)
            return self._search(features, tokens, token_lengths, mel, frame_lengths, guidance)[1]

    @torch.no_grad()
    def align(
        self, tokens: Tensor, token_lengths: Tensor, mel: Tensor, frame_lengths: Tensor
    ) -> Alignment:
        """The confidence is the path's density as a share of the best state's, frame by frame."""
        features = self.features(mel, frame_lengths)
        path, density = self._search(features, tokens, token_lengths, mel, frame_lengths)
        all_phones = torch.arange(self.symbols, device=tokens.device)[None]
        mean, log_std = self._phone_states(all_phones)
        best = gaussian_scores(features, mean.flatten(1, 2), log_std.flatten(1, 2)).amax(2)
        return Alignment.from_path(path, tokens, frame_lengths, (density - best).clamp(max=0))

    def features(self, mel: Tensor, frame_lengths: Tensor) -> Tensor:
        """`(batch, frames, 3 * cepstra)`: cepstra and two orders of their slopes.

        They are standardised over each clip's loud frames, which removes much of the speaker and
        the microphone, however long the pauses are.
        """
        mask = length_mask(frame_lengths, mel.shape[2])
        loud = loud_frames(mel, frame_lengths).float()[..., None]
        weights = loud / loud.sum(1, keepdim=True)
        cepstra = mel.float().mT @ self.dct
        cepstra = cepstra - (cepstra * weights).sum(1, keepdim=True)
        slopes = _slopes(cepstra, frame_lengths)
        features = torch.cat([cepstra, slopes, _slopes(slopes, frame_lengths)], 2)
        deviations = ((features.square() * weights).sum(1, keepdim=True) + 1e-4).sqrt()
        return (features / deviations).clamp(-_MAX_DEVIATIONS, _MAX_DEVIATIONS) * mask

    def _search(
        self,
        features: Tensor,
        tokens: Tensor,
        token_lengths: Tensor,
        mel: Tensor,
        frame_lengths: Tensor,
        guidance: float = 0.0,
    ) -> tuple[Path, Tensor]:
        mask = length_mask(frame_lengths, features.shape[1])[..., 0]
        mean, log_std = (part.flatten(1, 2) for part in self._context_states(tokens))
        by_token = mean.unflatten(1, (-1, STATES)), log_std.unflatten(1, (-1, STATES))
        evidence = pause_evidence(mel, frame_lengths, self.pauses.sure_frames)
        due, passed = _even_pace(features[..., 0], mask, tokens != PAUSE)

        def score(clips: slice, frames: slice, places: slice) -> Tensor:
            gaussians = (part[clips, places].flatten(1, 2) for part in by_token)
            scores = gaussian_scores(features[clips, frames], *gaussians).unflatten(2, (-1, STATES))
            are_pauses = tokens[clips, None, places] == PAUSE
            scores[..., 0] += evidence[clips, frames, None] * are_pauses
            if guidance:
                lag = due[clips, frames, None] - passed[clips, None, places]
                phones = (tokens[clips] != PAUSE).sum(1)[:, None, None]
                prior = -_PRIOR_WEIGHT * (lag.square() / phones)
                scores += (guidance * (prior + _NOISE_WEIGHT * torch.randn_like(prior)))[..., None]
            return scores

        path = best_path(score, STATES, tokens, token_lengths, mel, frame_lengths, self.pauses)
        # Only the chosen states' densities need a gradient.
        chosen = (path.tokens * STATES + path.states)[..., None]
        mean, log_std = mean.take_along_dim(chosen, 1), log_std.take_along_dim(chosen, 1)
        nll = log_std + (((features - mean) / log_std.exp()).square() + math.log(math.tau)) / 2
        return path, -nll.sum(2) * mask

    def _phone_states(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Means and log-deviations, as `(batch, tokens, STATES, width)`. A pause has one state."""
        mean, log_std = self.phones(tokens)[:, :, None].chunk(2, 3)
        level, slope, curve = mean.chunk(3, 3)
        mean = torch.cat([level, 0 * slope, curve], 3)  # a whole phone has no slope
        pauses = F.pad(tokens == PAUSE, (1, 1))[..., None]
        first, middle, last, initial, final = self.states(tokens).chunk(STATES + 2, 2)
        offsets = [first + initial * pauses[:, :-2], middle, last + final * pauses[:, 2:]]
        mean_offset, log_std_offset = (torch.stack(offsets, 2) * ~pauses[:, 1:-1, None]).chunk(2, 3)
        is_pause = (tokens == PAUSE)[..., None, None]
        min_log_std = torch.where(is_pause, _MIN_PAUSE_LOG_STD, _MIN_LOG_STD)
        return mean + mean_offset, (log_std + log_std_offset).maximum(min_log_std)

    def _context_states(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """`_phone_states`, with the outer states leaning towards the neighbouring phones."""
        levels = self.phones.weight[:, : self.leaning.shape[1]]
        outer = []
        for side, neighbours in ((-1, _previous(tokens)), (1, _previous(tokens.flip(1)).flip(1))):
            step = F.embedding(neighbours, levels) - F.embedding(tokens, levels)
            level, slope, curve = self.leaning
            outer.append(torch.cat([step * level, side * step * slope, step * curve], 2))
        leaning = torch.stack([outer[0], torch.zeros_like(outer[0]), outer[1]], 2)
        widening = torch.stack([self.outer_log_std, 0 * self.outer_log_std, self.outer_log_std])
        mean, log_std = self._phone_states(tokens)
        is_phone = (tokens != PAUSE)[..., None, None]
        return mean + leaning * is_phone, (log_std + widening * is_phone).clamp(min=_MIN_LOG_STD)


def _previous(tokens: Tensor) -> Tensor:
    """The phone before each token, supposing that the speaker does not pause between the two."""
    padded = F.pad(tokens, (2, 0), value=PAUSE)
    return torch.where(padded[:, 1:-1] == PAUSE, padded[:, :-2], padded[:, 1:-1])


def _slopes(values: Tensor, lengths: Tensor) -> Tensor:
    """Slopes over five frames of `(batch, frames, channels)`. Each clip's end frames repeat."""
    clips, frames = (torch.arange(size, device=values.device) for size in values.shape[:2])
    last = lengths[:, None] - 1
    shifted = (
        shift * values[clips[:, None], (frames + shift).clamp(min=0).minimum(last)]
        for shift in (-2, -1, 1, 2)
    )
    return sum(shifted, torch.zeros_like(values)) / 10


def _even_pace(level: Tensor, frame_mask: Tensor, are_phones: Tensor) -> tuple[Tensor, Tensor]:
    """How many phones lie before each of `(batch, frames)`, and before each of `(batch, tokens)`.

    The first count supposes that phones pass evenly while there is sound.
    """
    sounding = torch.sigmoid(3 * (level + 2)) * frame_mask
    phones = are_phones.float()
    elapsed = (sounding.cumsum(1) - sounding / 2) / sounding.sum(1, keepdim=True)
    return elapsed * phones.sum(1, keepdim=True), phones.cumsum(1) - phones / 2
