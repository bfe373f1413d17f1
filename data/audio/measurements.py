"""Measurements of one clip's sound. Audio is `(samples,)` floats unless stated."""

import numpy as np

_FRAME_SECONDS = 0.02
_SPEECH_RANGE_DB = 40  # frames this far below the loudest are silence
_SPECTRUM_RANGE_DB = 60
_FFT = 512


def peak_db(audio: np.ndarray) -> float:
    return float(20 * np.log10(max(np.abs(audio).max(initial=0), 1e-10)))


def loudness(audio: np.ndarray, sample_rate: int) -> float:
    """Integrated loudness in LUFS, by ITU-R BS.1770. The lowest result is its gate, -70."""
    import pyloudnorm  # takes a second to import, which a cached corpus need not pay

    long_enough = np.resize(audio, max(len(audio), sample_rate // 2))  # it measures 0.4 s blocks
    return max(-70.0, float(pyloudnorm.Meter(sample_rate).integrated_loudness(long_enough)))


def speech_bounds(audio: np.ndarray, sample_rate: int) -> tuple[int, int]:
    """The sample at which the leading silence ends, and that at which the trailing one begins."""
    frame = int(_FRAME_SECONDS * sample_rate)
    power = np.square(np.pad(audio, (0, -len(audio) % frame))).reshape(-1, frame).mean(1)
    loud = np.flatnonzero(power >= power.max() * 10 ** (-_SPEECH_RANGE_DB / 10))
    return int(loud[0] * frame), min(len(audio), int((loud[-1] + 1) * frame))


def clipped_share(samples: np.ndarray) -> float:
    """The share of `(samples, channels)` in flat runs at the peak, at whatever level that is."""
    at_peak = np.abs(samples) >= 0.999 * np.abs(samples).max()
    flat = at_peak[1:-1] & (samples[:-2] == samples[1:-1]) & (samples[1:-1] == samples[2:])
    return float(flat.sum() / samples.size)


def bandwidth(audio: np.ndarray, sample_rate: int) -> float:
    """The highest frequency, in Hz, at which the mean spectrum still has a signal."""
    frames = np.pad(audio, (0, -len(audio) % _FFT)).reshape(-1, _FFT)
    window = np.blackman(_FFT).astype(np.float32)
    power = np.square(np.abs(np.fft.rfft(frames * window))).mean(0)
    # Quiet telephone audio must not pass for wide on the strength of its 16-bit rounding noise.
    rounding = np.square(window).sum() * 2.0**-30 / 12
    floor = max(power.max() * 10 ** (-_SPECTRUM_RANGE_DB / 10), 10 * rounding)
    return float(np.flatnonzero(power >= floor).max(initial=0) * sample_rate / _FFT)
