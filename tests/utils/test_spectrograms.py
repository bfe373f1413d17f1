import numpy as np
import pytest
import torch

from utils.settings import AudioSettings
from utils.spectrograms import Spectrograms


@pytest.mark.parametrize(
    "audio",
    [
        AudioSettings(),
        AudioSettings(sample_rate=16000, win_length=800, hop_length=200, f_min=50, f_max=7600),
    ],
)
def test_mels_equal_librosas_even_under_autocast(audio):
    librosa = pytest.importorskip("librosa", reason="needs requirements-dev.txt")
    signal = np.random.default_rng(0).normal(0, 0.1, 5000).astype(np.float32)
    padded = np.pad(signal, (audio.n_fft - audio.hop_length) // 2, mode="reflect")
    spectrum = librosa.stft(
        padded,
        n_fft=audio.n_fft,
        hop_length=audio.hop_length,
        win_length=audio.win_length,
        center=False,
    )
    filters = librosa.filters.mel(
        sr=audio.sample_rate, n_fft=audio.n_fft, n_mels=80, fmin=audio.f_min, fmax=audio.f_max
    )
    expected = np.log(np.maximum(filters @ np.sqrt(np.abs(spectrum) ** 2 + 1e-6), 1e-5))
    with torch.autocast("cpu", torch.bfloat16):
        mel = Spectrograms(audio).mel(torch.from_numpy(signal)[None, None])[0]
    assert mel.shape == (80, 5000 // audio.hop_length)
    np.testing.assert_allclose(mel, expected, atol=1e-3)
