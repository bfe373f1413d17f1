"""Knows a recording again after it was trimmed, levelled, resampled or compressed.

A fingerprint says whether the power rises or falls from each narrow band of a whole clip's spectrum
to the next. That fine structure is particular to one take, and a shift in time does not move it.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

_BITS = 256
_LOWEST_HZ, _BAND_HZ = 150, 7  # so that all bands exist at any sample rate
_MAX_BITS_APART = 56  # two takes differ in about half of the bits
_PIECES = _BITS // 16


def fingerprint(audio: np.ndarray, sample_rate: int) -> str:
    """The fingerprint of `(samples,)` floats, in hexadecimal."""
    size = 1 << max(len(audio), 2 * sample_rate).bit_length()  # several bins to each band
    power = np.square(np.abs(np.fft.rfft(audio, size)), dtype=np.float64)
    edges = (_LOWEST_HZ + _BAND_HZ * np.arange(_BITS + 2)) * size / sample_rate
    power_below = np.interp(edges, np.arange(len(power)) + 0.5, np.cumsum(power))
    band_power = np.diff(power_below)
    return np.packbits(np.diff(band_power) > 0).tobytes().hex()


def differing_bits(first: str, second: str) -> int:
    return (int(first, 16) ^ int(second, 16)).bit_count()


class FingerprintIndex:
    """Finds the copies of a take among many clips, without comparing it with each of them.

    Only fingerprints that share one of their 16-bit pieces with it are compared.
    """

    def __init__(self, fingerprints: Sequence[str]) -> None:
        self._positions: dict[str, list[int]] = defaultdict(list)
        for position, value in enumerate(fingerprints):
            self._positions[value].append(position)
        self._distinct = list(self._positions)
        pieces = _pieces("".join(self._distinct))
        order = np.argsort(pieces)
        self._sorted_pieces = pieces[order]
        self._owners = order // _PIECES

    def copies_of(self, wanted: str) -> list[int]:
        """The positions of the fingerprints that are of the same take."""
        pieces = _pieces(wanted)
        starts = np.searchsorted(self._sorted_pieces, pieces)
        ends = np.searchsorted(self._sorted_pieces, pieces, side="right")
        owners = np.concatenate([self._owners[found] for found in map(slice, starts, ends)])
        candidates = {self._distinct[owner] for owner in owners.tolist()}
        copies = (value for value in candidates if differing_bits(value, wanted) <= _MAX_BITS_APART)
        return sorted(position for value in copies for position in self._positions[value])


def _pieces(joined_fingerprints: str) -> np.ndarray:
    """Each 16-bit piece, tagged with its place in its fingerprint."""
    values = np.frombuffer(bytes.fromhex(joined_fingerprints), np.uint16).reshape(-1, _PIECES)
    return (values + (np.arange(_PIECES) << 16)).ravel()
