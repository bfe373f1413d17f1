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


class Path(NamedTuple):
    """Where each frame is, as `(batch, frames)`. Padding repeats the last frame's values."""

    tokens: Tensor  # the token's place in its clip
    states: Tensor  # which of that token's states, from 0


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
        _chain(clip_tokens[:length] == PAUSE, states, pauses.min_frames)
        for clip_tokens, length in zip(tokens.cpu().numpy(), token_lengths.tolist(), strict=True)
    ]
    # All chains are laid end to end, so that each frame takes a few long operations.
    sizes = np.array([len(chain) for chain in chains])
    token, state, jump, begins_pause = np.concatenate(chains).T
    last = sizes.cumsum() - 1  # each chain's last link
    first = last + 1 - sizes
    clip = np.repeat(range(batch), sizes)
    entry = (-pauses.cost * begins_pause).astype(np.float32)
    entry[first] = -np.inf
    jumpers = np.flatnonzero(jump)
    origins = jumpers - jump[jumpers]
    bonus = (pauses.bonus * (tokens.cpu().numpy()[clip, token] == PAUSE)).astype(np.float32)
    emitted = scores.float().cpu().numpy().ravel()
    columns = np.ravel_multi_index((clip, 0 * clip, token, state), scores.shape)

    best = np.full(len(clip), -np.inf, np.float32)  # the best total that ends in each link
    best[first] = best[first + 1] = 0
    steps_back = np.zeros((frames, len(clip)), np.uint8)
    ends = last.copy()
    lengths = frame_lengths.cpu().numpy()
    for frame in range(frames):
        if frame:
            step = np.ones(len(clip), np.uint8)
            arriving = entry.copy()
            arriving[1:] += best[:-1]
            jumping = best[origins]
            step[jumpers] = np.where(jumping > arriving[jumpers], jump[jumpers], 1)
            arriving[jumpers] = np.maximum(jumping, arriving[jumpers])
            np.multiply(step, arriving > best, out=steps_back[frame])
            np.maximum(best, arriving, out=best)
        best += emitted[frame * width * states :].take(columns) + bonus
        for ended in np.flatnonzero(lengths == frame + 1):  # these may skip their last pause
            ends[ended] -= best[last[ended] - 1] > best[last[ended]]

    visited = np.empty((batch, frames), np.int64)
    link = ends
    for frame in reversed(range(frames)):
        visited[:, frame] = link
        link = link - steps_back[frame, link] * (frame < lengths)
    return Path(*(torch.from_numpy(ids[visited]).to(scores.device) for ids in (token, state)))


def _chain(are_pauses: np.ndarray, states: int, pause_frames: int) -> np.ndarray:
    """A row per link: token, state, how far back a jump to it starts, and if it begins a pause."""
    links = []
    skippable = 0  # the links of the pause just before this token
    for token, is_pause in enumerate(are_pauses):
        if not is_pause:
            jumps = [skippable + 1 if skippable else 0] + [0] * (states - 1)
            jumps[-1] = states - 1 if states > 2 else jumps[-1]
            links += [(token, state, jump, 0) for state, jump in enumerate(jumps)]
            skippable = 0
        elif 0 < token < len(are_pauses) - 1:
            links += [(token, 0, 0, frame == 0) for frame in range(pause_frames)]
            skippable = pause_frames
        else:
            links.append((token, 0, 0, 0))
    return np.array(links)
