"""A predicted mean opinion score: DNSMOS P.808 (Reddy et al., arXiv 2010.15258)."""

import numpy as np

from data.audio import resample

_RATE = 16000
_WINDOW = int(9.01 * _RATE)  # what the model takes at once


def predicted_mos(audio: np.ndarray, sample_rate: int) -> float:
    """From 1 (bad) to 5 (excellent), for `(samples,)` floats."""
    from speechmos import dnsmos

    audio = resample(audio, sample_rate, _RATE).clip(-1, 1)
    repeated = np.resize(audio, max(len(audio), _WINDOW))
    return float(dnsmos.run(repeated, _RATE)["p808_mos"])
