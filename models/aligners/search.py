"""Alignment search through chains of states, some of which may be passed over.

The plain search in `models.layers.alignment` gives every token a frame, so it cannot decide whether
there is a pause.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.aligners.settings import PauseSettings
from models.layers.sequences import length_mask

PAUSE = 0  # the token at each place where the speaker may pause
LINK = np.dtype(
    [
        ("token", np.int64),  # its token's place in the clip
        ("state", np.int64),
        ("jump", np.int64),  # how many links back a jump to it starts; 0 if there is none
        ("entry", np.float32),  # the score for a step into it
        ("bonus", np.float32),  # the score for each frame in it
    ]
)


class Path(NamedTuple):
    """Where each frame is, as `(batch, frames)`. Padding repeats the last frame's values."""

    tokens: Tensor  # the token's place in its clip
    states: Tensor  # which of that token's states, from 0

    @staticmethod
    def through(links: np.ndarray, device: torch.device) -> "Path":
        """The path that visits `(batch, frames)` `LINK`s."""
        return Path(*(torch.tensor(links[name], device=device) for name in ("token", "state")))


class Alignment(NamedTuple):
    durations: Tensor  # (batch, tokens): frames, which sum to the clip's; 0 for an absent pause
    confidence: Tensor  # (batch,): from 0 to 1

    @staticmethod
    def from_path(
        path: Path, tokens: Tensor, frame_lengths: Tensor, log_fit: Tensor
    ) -> "Alignment":
        """The confidence is a geometric mean of the shares in `(batch, frames)` `log_fit`.

        Pauses can only lower it, so that silence does not flatter a clip.
        """
        mask = length_mask(frame_lengths, path.tokens.shape[1])[..., 0]
        durations = torch.zeros_like(tokens).scatter_add(1, path.tokens, mask.long())
        speech = mask & (tokens.gather(1, path.tokens) != PAUSE)
        return Alignment(durations, ((log_fit * mask).sum(1) / speech.sum(1)).exp())


@torch.no_grad()
def search_with_pauses(
    scores: Tensor,
    tokens: Tensor,
    token_lengths: Tensor,
    frame_lengths: Tensor,
    pauses: PauseSettings,
) -> Path:
    """The monotonic path with the highest total of `(batch, frames, tokens, states)` scores.

    `(batch, tokens)` begin and end with `PAUSE`, and never have two in a row. A pause may take no
    frame. It has only its first state's scores, and `pauses.bonus` on each frame; between phones
    it lasts `pauses.min_frames` or more, and has `pauses.cost`. A phone passes through its states
    in order, and needs a frame for its first and for its last.
    """
    batch, frames, width, states = scores.shape
    chains = [
        chain_of(clip_tokens[:length], states, pauses)
        for clip_tokens, length in zip(tokens.cpu().numpy(), token_lengths.tolist(), strict=True)
    ]
    # All chains are laid end to end, so that each frame takes a few long operations.
    links = np.concatenate(chains)
    sizes = np.array([len(chain) for chain in chains])
    last = sizes.cumsum() - 1  # each chain's last link
    first = last + 1 - sizes
    clip = np.repeat(range(batch), sizes)
    moves = Moves(links)
    bonus = links["bonus"].copy()
    emitted = scores.float().cpu().numpy().ravel()
    columns = np.ravel_multi_index((clip, 0 * clip, links["token"], links["state"]), scores.shape)

    best = np.full(len(links), -np.inf, np.float32)  # the best total that ends in each link
    best[first] = best[first + 1] = 0
    steps_back = np.zeros((frames, len(links)), np.uint16)
    ends = last.copy()
    lengths = frame_lengths.cpu().numpy()
    for frame in range(frames):
        if frame:
            moves.advance(best, steps_back[frame])
        best += emitted[frame * width * states :].take(columns) + bonus
        for ended in np.flatnonzero(lengths == frame + 1):  # these may skip their last pause
            ends[ended] -= best[last[ended] - 1] > best[last[ended]]

    visited = np.empty((batch, frames), np.int64)
    link = ends
    for frame in reversed(range(frames)):
        visited[:, frame] = link
        link = link - steps_back[frame, link] * (frame < lengths)
    return Path.through(links[visited], scores.device)


def chain_of(tokens: np.ndarray, states: int, pauses: PauseSettings) -> np.ndarray:
    """The `LINK`s that a path through one clip's `(tokens,)` can visit, in order."""
    links = []
    skippable = 0  # the links of the pause just before this token
    for place, token in enumerate(tokens):
        if token != PAUSE:
            jumps = [skippable + 1 if skippable else 0] + [0] * (states - 1)
            jumps[-1] = states - 1 if states > 2 else jumps[-1]
            links += [(place, state, jump, 0.0, 0.0) for state, jump in enumerate(jumps)]
            skippable = 0
        elif 0 < place < len(tokens) - 1:
            links.append((place, 0, 0, -pauses.cost, pauses.bonus))
            links += [(place, 0, 0, 0.0, pauses.bonus)] * (pauses.min_frames - 1)
            skippable = pauses.min_frames
        else:  # nothing leads into a clip's first link
            links.append((place, 0, 0, 0.0 if place else -np.inf, pauses.bonus))
    return np.array(links, LINK)


class Moves:
    """The ways from one frame to the next within a run of links: stay, step on, or jump."""

    def __init__(self, links: np.ndarray) -> None:
        self._entry = links["entry"].copy()
        self._entry[0] = -np.inf
        jumps = links["jump"]
        self._jumpers = np.flatnonzero((jumps > 0) & (jumps <= np.arange(len(links))))
        self._jumps = jumps[self._jumpers]
        self._origins = self._jumpers - self._jumps

    def advance(self, best: np.ndarray, steps_back: np.ndarray | None = None) -> None:
        """Takes the `best` totals a frame on, in place. `steps_back` gets how far each has come."""
        arriving = self._entry.copy()
        arriving[1:] += best[:-1]
        stepping = arriving[self._jumpers]
        jumping = best[self._origins]
        arriving[self._jumpers] = np.maximum(jumping, stepping)
        if steps_back is not None:
            step = np.ones(len(best), np.uint16)
            step[self._jumpers] = np.where(jumping > stepping, self._jumps, 1)
            np.multiply(step, arriving > best, out=steps_back)
        np.maximum(best, arriving, out=best)
