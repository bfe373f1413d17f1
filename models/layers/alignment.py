"""Hard monotonic alignments between frames and tokens (Kim et al., 2020, arXiv 2005.11129)."""

import math
import sys
from functools import cache

import torch
from torch import Tensor

from models.layers.sequences import length_mask
from utils.console import logger


@torch.no_grad()
def gaussian_scores(frames: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
    """Log-density of every frame under every token's diagonal Gaussian, in float32.

    `frames` is `(batch, frames, channels)`; `mean` and `log_std` are `(batch, tokens, channels)`.
    Returns `(batch, frames, tokens)`.
    """
    with torch.autocast(frames.device.type, enabled=False):
        frames, mean, log_std = frames.float(), mean.float(), log_std.float()
        precision = torch.exp(-2 * log_std)
        # Expanding the square avoids a (batch, frames, tokens, channels) tensor.
        constant = -(0.5 * math.log(2 * math.pi) + log_std + 0.5 * mean**2 * precision).sum(2)
        return constant[:, None] + frames @ (mean * precision).mT - 0.5 * frames**2 @ precision.mT


def with_noise(scores: Tensor, frame_mask: Tensor, token_mask: Tensor, scale: float) -> Tensor:
    """Adds noise of `scale` times each clip's standard deviation, so that the search explores."""
    valid = frame_mask & token_mask.mT
    count = valid.sum((1, 2), keepdim=True)
    centred = (scores - (scores * valid).sum((1, 2), keepdim=True) / count) * valid
    spread = (centred.square().sum((1, 2), keepdim=True) / count).sqrt()
    return scores + torch.randn_like(scores) * spread * scale


def detour_from_even_pace(frame_mask: Tensor, token_mask: Tensor) -> Tensor:
    """`(batch, frames, tokens)`: each pair's squared distance from the diagonal, per token."""
    token_count = token_mask.sum(1, keepdim=True)
    expected_token = frame_mask.cumsum(1) / frame_mask.sum(1, keepdim=True) * token_count
    return (expected_token - token_mask.cumsum(1).mT).square() / token_count


def search_alignment(scores: Tensor, frame_mask: Tensor, token_mask: Tensor) -> Tensor:
    """The monotonic path with the highest total of `(batch, frames, tokens)` scores, as 0 and 1.

    Every token gets a frame, so no clip may have fewer frames than tokens.
    """
    return _search(scores.detach(), frame_mask, token_mask)


# torch.compile does not look inside a custom operator, so the search breaks no graph. The tag keeps
# it out of CUDA graphs, since it may have to run on the host.
@torch.library.custom_op(
    "voxloop::search_alignment", mutates_args=(), tags=[torch.Tag.cudagraph_unsafe]
)
def _search(scores: Tensor, frame_mask: Tensor, token_mask: Tensor) -> Tensor:
    if scores.is_cuda and kernel_works_on(scores.device):
        return _search_by_kernel(scores, frame_mask, token_mask)
    return _search_on_host(scores, frame_mask, token_mask)


_search.register_fake(lambda scores, *_: scores.new_empty(scores.shape))


@cache
def kernel_works_on(device: torch.device) -> bool:
    """Tries the kernel once, since Triton may be absent, lack a C compiler or not know this GPU."""
    scores = torch.randn(2, 300, 140, generator=torch.Generator().manual_seed(0))
    frame_mask = length_mask(torch.tensor([300, 90]), 300)
    token_mask = length_mask(torch.tensor([140, 33]), 140)
    try:
        path = _search_by_kernel(scores.to(device), frame_mask.to(device), token_mask.to(device))
        is_right = torch.equal(path.cpu(), _search_on_host(scores, frame_mask, token_mask))
        fault = "" if is_right else "it found another path"
    except Exception as error:
        fault = f"{type(error).__name__}: {error}"[:300]
    if fault:
        logger.warning(f"Alignment search runs on the CPU: its Triton kernel failed ({fault}).")
    return not fault


def _search_by_kernel(scores: Tensor, frame_mask: Tensor, token_mask: Tensor) -> Tensor:
    from models.layers.alignment_kernel import search_on_device

    return search_on_device(scores, frame_mask.sum((1, 2)), token_mask.sum((1, 2))).to(scores.dtype)


def _search_on_host(scores: Tensor, frame_mask: Tensor, token_mask: Tensor) -> Tensor:
    valid = frame_mask & token_mask.mT
    if sys.version_info >= (3, 12):  # where monotonic-align does not build
        from monotonic_alignment_search import maximum_path

        return maximum_path(scores.mT.contiguous(), valid.mT.contiguous()).mT.contiguous()
    from monotonic_align import maximum_path

    return maximum_path(scores.contiguous(), valid)


def alignment_from_durations(durations: Tensor, frames: int) -> Tensor:
    """`(batch, tokens)` frame counts to a `(batch, frames, tokens)` path of 0 and 1."""
    ends = durations.cumsum(1)[:, None]
    frame = torch.arange(frames, device=durations.device)[:, None]
    return ((frame < ends) & (frame >= ends - durations[:, None])).float()
