import pytest
import torch
from scipy import signal
from vocoders import sentence

from models.vocoders.envelope import EDGE_FRAMES, SpectralEnvelope
from utils.settings import USUAL_MELS
from utils.spectrograms import Spectrograms

EDGE = EDGE_FRAMES * USUAL_MELS.hop_length
each_convention = pytest.mark.parametrize("convention", ["vits", "hifigan", "speecht5"])


def flattened(audio, convention="hifigan"):
    """The envelope, the mel without its edges, and the residual of `(samples,)`."""
    settings = USUAL_MELS.model_copy(update={"mel_convention": convention})
    audio = audio[None, None, : len(audio) // 256 * 256]
    envelope, mel = SpectralEnvelope(settings), Spectrograms(settings).mel(audio)
    return envelope, mel[..., EDGE_FRAMES:-EDGE_FRAMES], envelope.residual(audio, mel)


@each_convention
@pytest.mark.parametrize("level", [0.003, 0.1])
def test_the_residual_of_coloured_noise_is_white_and_of_one_size(convention, level):
    noise = torch.randn(40_000, generator=torch.Generator().manual_seed(0))
    coloured = torch.from_numpy(signal.lfilter([level], [1, -1.3, 0.8], noise)).float()
    *_, residual = flattened(coloured, convention)
    frequencies, power = signal.welch(residual[0, 0], USUAL_MELS.sample_rate, nperseg=128)
    covered = power[(frequencies > 200) & (frequencies < 7500)]
    assert covered.max() < 2 * covered.min()
    assert 0.6 < residual.std() < 1.1


@each_convention
def test_the_envelope_turns_a_residual_back_into_its_speech(convention):
    audio = sentence()[: 100 * 256]
    envelope, mel, residual = flattened(audio, convention)
    error = envelope(residual, mel)[0, 0, EDGE:-EDGE] - audio[2 * EDGE : -2 * EDGE]
    assert error.norm() < 0.2 * audio.norm()


def test_digital_silence_has_a_residual_of_zeros():
    *_, residual = flattened(torch.zeros(4096))
    assert residual.shape == (1, 1, 4096 - 2 * EDGE)
    assert not residual.any()
