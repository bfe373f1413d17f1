"""Monotonic rational-quadratic splines (Durkan et al., 2019, arXiv 1906.04032)."""

import torch
import torch.nn.functional as F
from torch import Tensor

_MINIMUM = 1e-3  # the smallest slope, and a bin's smallest share of the range


class Spline:
    """One spline per element of a tensor, the identity outside `[-bound, bound]`.

    `widths` and `heights` are `(..., bins)` and `slopes` is `(..., bins - 1)`, all unconstrained.
    Every element is computed and then selected, because indexing by a mask would wait for the
    device.
    """

    def __init__(self, widths: Tensor, heights: Tensor, slopes: Tensor, bound: float) -> None:
        self.bound = bound
        self.knots_x = self._knots(widths)
        self.knots_y = self._knots(heights)
        self.slopes = F.pad(_MINIMUM + F.softplus(slopes), (1, 1), value=1.0)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The values at `x`, `(...)`, and the logarithm of the derivative there."""
        clamped = x.clamp(-self.bound, self.bound)
        left, width, bottom, height, slope_in, slope_out = self._bin(clamped, self.knots_x)
        chord = height / width
        share = (clamped - left) / width
        bump = share * (1 - share)
        denominator = chord + (slope_in + slope_out - 2 * chord) * bump
        y = bottom + height * (chord * share**2 + slope_in * bump) / denominator
        growth = slope_out * share**2 + 2 * chord * bump + slope_in * (1 - share) ** 2
        log_derivative = torch.log(chord**2 * growth) - 2 * torch.log(denominator)
        inside = x.abs() < self.bound
        return torch.where(inside, y, x), torch.where(inside, log_derivative, 0.0)

    def inverse(self, y: Tensor) -> Tensor:
        """The points at which the splines reach `y`, `(...)`."""
        clamped = y.clamp(-self.bound, self.bound)
        left, width, bottom, height, slope_in, slope_out = self._bin(clamped, self.knots_y)
        chord = height / width
        rise = clamped - bottom
        bend = rise * (slope_in + slope_out - 2 * chord)
        a = height * (chord - slope_in) + bend
        b = height * slope_in - bend
        c = -chord * rise
        # This form of the quadratic's root stays exact as `a` goes to zero.
        share = 2 * c / (-b - (b**2 - 4 * a * c).clamp(min=0).sqrt())
        return torch.where(y.abs() < self.bound, left + share * width, y)

    def _knots(self, sizes: Tensor) -> Tensor:
        shares = _MINIMUM + (1 - _MINIMUM * sizes.shape[-1]) * sizes.softmax(-1)
        inner = (2 * shares.cumsum(-1)[..., :-1] - 1) * self.bound
        return F.pad(F.pad(inner, (1, 0), value=-self.bound), (0, 1), value=self.bound)

    def _bin(self, value: Tensor, knots: Tensor) -> tuple[Tensor, ...]:
        index = (value[..., None] >= knots[..., 1:-1]).sum(-1, keepdim=True)
        ends = torch.cat([index, index + 1], dim=-1)
        left, right = self.knots_x.gather(-1, ends).unbind(-1)
        bottom, top = self.knots_y.gather(-1, ends).unbind(-1)
        return left, right - left, bottom, top - bottom, *self.slopes.gather(-1, ends).unbind(-1)
