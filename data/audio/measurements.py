"""Measurements of one clip's sound. Audio is `(samples,)` floats unless stated."""

import numpy as np

from data.audio.conversion import resample

_FRAME_SECONDS = 0.02
_SPEECH_RANGE_DB = 40  # frames this far below the loudest are silence
_SPECTRUM_RANGE_DB = 60
_FFT = 512
_FALL_FRAMES = 4
_VOICED_RATE = 6000
_TIP_SAMPLES = 60  # at that rate: one period of a low voice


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
    """The share of `(samples, channels)` at full scale, or in flat runs at a lower peak."""
    sizes = np.abs(samples)
    peak = sizes.max()
    at_peak = sizes >= 0.999 * peak
    flat = at_peak[1:-1] & (samples[:-2] == samples[1:-1]) & (samples[1:-1] == samples[2:])
    # Compression ripples the flat runs, which then show only as many samples at full scale.
    at_full_scale = sizes >= 0.97 if peak < 1.5 else flat
    return float(max(flat.sum(), at_full_scale.sum()) / samples.size)


def bandwidth(audio: np.ndarray, sample_rate: int) -> float:
    """The highest frequency, in Hz, at which the mean spectrum still has a signal."""
    frames = np.pad(audio, (0, -len(audio) % _FFT)).reshape(-1, _FFT)
    window = np.blackman(_FFT).astype(np.float32)
    power = np.square(np.abs(np.fft.rfft(frames * window))).mean(0)
    # Quiet telephone audio must not pass for wide on the strength of its 16-bit rounding noise.
    rounding = np.square(window).sum() * 2.0**-30 / 12
    floor = max(power.max() * 10 ** (-_SPECTRUM_RANGE_DB / 10), 10 * rounding)
    return float(np.flatnonzero(power >= floor).max(initial=0) * sample_rate / _FFT)


def frame_levels(audio: np.ndarray, sample_rate: int) -> np.ndarray:
    """The level of each whole 20 ms, in dB. The frames are spread so that both ends have one."""
    frame = min(len(audio), int(_FRAME_SECONDS * sample_rate))
    starts = np.linspace(0, len(audio) - frame, len(audio) // frame).astype(int)
    return np.asarray(10 * np.log10(audio[starts[:, None] + np.arange(frame)].var(1) + 1e-12))


def noise_margin(levels: np.ndarray) -> float:
    """How far the quietest twentieth of these `frame_levels` is below the vowels, in dB."""
    quiet, loud = np.quantile(levels, [0.04, 0.9])
    return float(loud - quiet)


def edge_levels(audio: np.ndarray, sample_rate: int) -> list[float]:
    """The levels at the clip's start and at its end, in dB relative to its vowels.

    Each is the least within the outer 40 ms, so that neither a click nor a quick fade counts. Nor
    does hiss, since a final "s" that is trimmed a little is still whole.
    """
    padded = np.pad(audio, (0, max(0, sample_rate // 50 - len(audio))))
    voiced = resample(padded, sample_rate, _VOICED_RATE)
    levels = frame_levels(voiced, _VOICED_RATE)
    edges = (levels[:2], voiced[:_TIP_SAMPLES]), (levels[-2:], voiced[-_TIP_SAMPLES:])
    loud = np.quantile(levels, 0.9)
    return [float(min(*outer, 10 * np.log10(tip.var() + 1e-12)) - loud) for outer, tip in edges]


def fastest_fall(levels: np.ndarray) -> float | None:
    """How many dB the level falls within 80 ms after a vowel, at the sharpest few places.

    Speech stops at once, and a room lets it die away. None if the clip is too short to tell.
    """
    before, after = levels[:-_FALL_FRAMES], levels[_FALL_FRAMES:]
    falls = (before - after)[before > np.quantile(levels, 0.9) - 15]
    return float(np.quantile(falls, 0.97)) if len(falls) >= 25 else None
