"""Builds the discriminators that a recipe switches on."""

from functools import partial

from torch import nn

from inference.frozen_models import frozen_model
from models.vits.duration_discriminator import DurationDiscriminator
from models.vocoders.discriminators import Discriminators
from models.vocoders.wavlm_discriminator import WavLmDiscriminator
from training.vits.settings import VitsRunSettings
from utils.errors import UserError
from utils.sizes import built_within_memory


def build_discriminators(config: VitsRunSettings) -> dict[str, nn.Module]:
    """Each discriminator under the name of its config section."""
    discriminators: dict[str, nn.Module] = {}
    if config.discriminator:
        sizes = config.discriminator
        build = partial(Discriminators, **sizes.model_dump())
        discriminators["discriminator"] = built_within_memory(build, "discriminator", sizes)
    durations = config.duration_discriminator
    if durations.kind:
        channels = config.model.hidden_channels, config.model.speaker_channels
        discriminators["duration_discriminator"] = DurationDiscriminator(
            *channels, durations.kind, durations.dropout
        )
    wavlm = config.wavlm_discriminator
    if wavlm.model:
        encoder = frozen_model(wavlm.model, "wavlm_discriminator.model")
        if encoder.main_input_name != "input_values":
            raise UserError(f"wavlm_discriminator.model: {wavlm.model} does not read waveforms.")
        discriminators["wavlm_discriminator"] = WavLmDiscriminator(
            encoder, config.audio.sample_rate, wavlm.channels
        )
    return discriminators
