"""From a model card to its vocoder."""

from functools import partial

from torch import nn

from models.source_filter.vocoder import SourceFilterVocoder
from models.vocoders.hifigan import HifiGanVocoder
from models.vocoders.melgan import MelGan
from models.vocoders.parallel_wavegan import ParallelWaveGan
from models.vocoders.sample_distributions import Bits, Distribution, Gaussian, LogisticMixture
from models.vocoders.settings import VocoderSettings, WaveRnnSettings
from models.vocoders.vocos import Vocos
from models.vocoders.wavegrad import WaveGrad
from models.vocoders.wavernn import WaveRnn
from utils.model_folder import ModelCard
from utils.settings import AudioSettings, TextSettings
from utils.sizes import built_within_memory


def vocoder_card(audio: AudioSettings, sizes: VocoderSettings) -> ModelCard:
    """A vocoder reads no text, and serves any speaker."""
    return ModelCard(
        kind="vocoder",
        audio=audio,
        text=TextSettings(),
        phonemizer_version="",
        symbols=[],
        speakers=[],
        model=sizes.model_dump(exclude_none=True),
    )


def build_vocoder(card: ModelCard) -> nn.Module:
    """A GAN's `forward` turns mels into audio. Other kinds train in `forward`, and `synthesize`."""
    sizes = VocoderSettings.model_validate(card.model)
    return built_within_memory(partial(_network, sizes, card.audio), "model", sizes)


def _network(sizes: VocoderSettings, audio: AudioSettings) -> nn.Module:
    mels = audio.n_mels
    if sizes.source_filter:
        return SourceFilterVocoder(audio, sizes.source_filter)
    if sizes.vocos:
        return Vocos(audio, sizes.vocos)
    if sizes.hifigan:
        return HifiGanVocoder(mels, sizes.hifigan)
    if sizes.melgan:
        return MelGan(mels, sizes.melgan)
    if sizes.parallel_wavegan:
        return ParallelWaveGan(mels, sizes.parallel_wavegan)
    if sizes.wavegrad:
        return WaveGrad(audio, sizes.wavegrad)
    assert sizes.wavernn
    return WaveRnn(audio, _distribution(sizes.wavernn), sizes.wavernn)


def _distribution(sizes: WaveRnnSettings) -> Distribution:
    if sizes.output == "bits":
        return Bits(sizes.bits, sizes.mu_law)
    return Gaussian() if sizes.output == "gaussian" else LogisticMixture(sizes.mixtures)
