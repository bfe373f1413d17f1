"""Takes the spectrum that a mel spectrogram describes out of audio, and puts it back.

Speech spans 60 dB from frame to frame and from band to band, and a network that draws samples
spends most of a short training on reading that from the mel. What remains without it, the residual,
has unit variance throughout. It holds what the mel leaves open: the pulses and the noise between
them. SpecGrad (Koizumi et al., arXiv 2203.16749) and LPCNet (arXiv 1810.11846) do likewise.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.source_filter.filters import minimum_phase
from models.vocoders.inverse_stft import InverseStft
from utils.settings import AudioSettings
from utils.spectrograms import Spectrograms

# A segment's abrupt ends are clicks, which flattening makes loud. So these frames of each are lost.
EDGE_FRAMES = 2

_LOWEST_MAGNITUDE = 1e-4  # so that silence is not divided by zero
_SPEECH_CREST = 1.3  # a speech spectrum's root mean square over its mean, within one band


class SpectralEnvelope(nn.Module):
    """Audio and residuals are `(batch, 1, frames * hop)`, and mels `(batch, mels, frames)`."""

    band_levels: Tensor

    def __init__(self, audio: AudioSettings) -> None:
        super().__init__()
        spectrograms = Spectrograms(audio)
        self.nepers = spectrograms.nepers
        self.inverse = InverseStft(audio)
        self.register_buffer("band_levels", spectrograms.band_levels(), persistent=False)
        self.unit_magnitude = float(self.inverse.window.norm()) / _SPEECH_CREST

    def residual(self, audio: Tensor, mel: Tensor) -> Tensor:
        """The audio without its envelope, and without `EDGE_FRAMES` at either end."""
        edge = EDGE_FRAMES * self.inverse.hop_length
        return self._filtered(audio, -self._log_gain(mel))[..., edge:-edge]

    def forward(self, residual: Tensor, mel: Tensor) -> Tensor:
        """Gives a residual the mel's envelope."""
        return self._filtered(residual, self._log_gain(mel))

    def _log_gain(self, mel: Tensor) -> Tensor:
        """`(batch, frames, bins)`: what turns noise of unit variance into the mel's spectrum."""
        with torch.autocast(mel.device.type, enabled=False):
            magnitudes = (mel.float().mT * self.nepers).exp() @ self.band_levels
        return ((magnitudes + _LOWEST_MAGNITUDE) / self.unit_magnitude).log()

    def _filtered(self, signal: Tensor, log_gain: Tensor) -> Tensor:
        inverse = self.inverse
        padded = F.pad(signal[:, 0].float(), inverse.margins)
        frames = padded.unfold(1, inverse.size, inverse.hop_length)
        # A vocal tract has about minimum phase, so undoing that leaves sharp pulses.
        response = torch.polar(log_gain.exp(), minimum_phase(log_gain))
        spectrum = torch.fft.rfft(frames * inverse.window) * response
        return inverse(spectrum.real, spectrum.imag)
