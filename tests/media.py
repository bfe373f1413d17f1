"""Writes audio as phones, browsers and video tools do."""

from fractions import Fraction

import av
import numpy as np
import soxr


def encode(path, audio, rate, codec, to_rate=48000, video=None, options=None, format=None):
    """Encodes `(samples,)` floats. `video` names a codec for a picture track before the sound."""
    audio = soxr.resample(audio.astype(np.float32), rate, to_rate)
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", format=format, options=options or {}) as container:
        pictures = container.add_stream(video, rate=25, width=32, height=32) if video else None
        stream = container.add_stream(codec, rate=to_rate, layout="mono")
        stream.bit_rate = 64000
        if pictures:
            picture = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), format="rgb24")
            container.mux([*pictures.encode(picture), *pictures.encode(None)])
        for start in range(0, len(audio), to_rate):
            frame = av.AudioFrame.from_ndarray(audio[None, start : start + to_rate], "flt", "mono")
            frame.sample_rate, frame.pts, frame.time_base = to_rate, start, Fraction(1, to_rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path
