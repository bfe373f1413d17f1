"""The VITS generator: everything but the discriminators."""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from models.layers.alignment import alignment_from_durations, gaussian_scores, search_alignment
from models.layers.sequences import length_mask, random_starts, take_segments
from models.vits.durations import DeterministicDurations, StochasticDurations
from models.vits.encoders import Gaussian, PosteriorEncoder, TextEncoder
from models.vits.flow import Flow
from models.vits.losses import pace_loss
from models.vits.settings import VitsSettings
from models.vocoders.hifigan import HifiGan
from utils.model_folder import ModelCard
from utils.settings import AudioSettings

SYMBOL_TABLE = "text_encoder.embedding.weight"
# Speaking never reaches these parts, so exported files lack them.
POSTERIOR_ENCODER = ("posterior_encoder.",)
DURATION_POSTERIOR = ("durations.posterior_", "durations.flow.couplings.0.")
TRAINING_ONLY = POSTERIOR_ENCODER + DURATION_POSTERIOR

# Piper's table has this many rows. The spare ones take symbols that a corpus adds.
_MIN_SYMBOL_ROWS = 256
# An undertrained duration predictor can ask for more frames than fit in memory.
_MAX_TOKEN_FRAMES = 250


class TrainingPass(NamedTuple):
    audio: Tensor  # (batch, 1, samples): one decoded segment of each clip
    segment_starts: Tensor  # (batch,): the frame at which each segment begins
    alignment: Tensor  # (batch, frames, tokens)
    flowed: Tensor  # (batch, frames, latent_channels): the posterior's sample, after the flow
    posterior: Gaussian  # per frame
    prior: Gaussian  # per frame
    frame_mask: Tensor  # (batch, frames, 1)
    duration_loss: Tensor  # scalar


class Speech(NamedTuple):
    audio: Tensor  # (batch, 1, samples)
    frame_lengths: Tensor  # (batch,)
    alignment: Tensor  # (batch, frames, tokens)


class Draft(NamedTuple):
    """Speech before the decoder."""

    latent: Tensor  # (batch, frames, latent_channels)
    frame_lengths: Tensor  # (batch,)
    alignment: Tensor  # (batch, frames, tokens)
    states: Tensor  # (batch, tokens, hidden_channels): the text encoder's


class Vits(nn.Module):
    def __init__(
        self,
        sizes: VitsSettings,
        symbols: int,
        speakers: int,
        bins: int,
        audio: AudioSettings | None = None,
    ) -> None:
        """`audio` defines the mel spectrogram, for a posterior encoder that reads one."""
        super().__init__()
        mel = audio if sizes.posterior_input == "mel" else None
        if sizes.posterior_input == "mel" and audio is None:
            raise ValueError("posterior_input is mel, which needs `audio`")
        hidden, latent = sizes.hidden_channels, sizes.latent_channels
        speaker = sizes.speaker_channels if speakers > 1 else 0
        self.speakers = nn.Embedding(speakers, speaker) if speaker else None
        self.text_encoder = TextEncoder(
            max(symbols, _MIN_SYMBOL_ROWS), hidden, latent, **sizes.text_encoder.model_dump()
        )
        self.posterior_encoder = PosteriorEncoder(
            bins, hidden, latent, sizes.posterior_layers, speaker, mel
        )
        self.flow = Flow(latent, hidden, sizes.flow_couplings, sizes.flow_layers, speaker)
        self.decoder = HifiGan(latent, speaker_channels=speaker, **sizes.decoder.model_dump())
        self.durations: StochasticDurations | DeterministicDurations
        if sizes.duration_predictor == "stochastic":
            self.durations = StochasticDurations(hidden, sizes.duration_dropout, speaker)
        else:
            self.durations = DeterministicDurations(hidden, sizes.duration_dropout, speaker)

    def forward(
        self,
        tokens: Tensor,
        token_lengths: Tensor,
        spectrogram: Tensor,
        frame_lengths: Tensor,
        speaker_ids: Tensor,
        segment_frames: int,
        pace_weight: float = 0.0,
        pace_noise: float = 0.0,
    ) -> TrainingPass:
        """Align `(batch, tokens)` with `(batch, bins, frames)` and decode a segment of each clip.

        Lengths and speaker ids are `(batch,)`. A clip needs at least `segment_frames` frames, and
        at least one frame per token. `pace_weight` adds `pace_loss` to the duration loss, for
        durations drawn with `pace_noise`.
        """
        token_mask = length_mask(token_lengths, tokens.shape[1])
        frame_mask = length_mask(frame_lengths, spectrogram.shape[2])
        speaker = self.speaker_vectors(speaker_ids)

        states, prior = self.text_encoder(tokens, token_mask)
        posterior = self.posterior_encoder(spectrogram, frame_mask, speaker)
        latent = posterior.sample() * frame_mask
        flowed = self.flow(latent, frame_mask, speaker)

        alignment = search_alignment(gaussian_scores(flowed, *prior), frame_mask, token_mask)
        durations = alignment.sum(1)[..., None]
        duration_loss = self.durations(states, token_mask, speaker, durations)
        if pace_weight:
            drawn = self.durations.predict(states, token_mask, speaker, pace_noise)
            duration_loss = duration_loss + pace_weight * pace_loss(drawn, durations, token_mask)

        starts = random_starts(frame_lengths, segment_frames)
        audio = self.decoder(take_segments(latent.mT, starts, segment_frames), speaker)
        prior = prior.along(alignment)
        return TrainingPass(
            audio, starts, alignment, flowed, posterior, prior, frame_mask, duration_loss
        )

    @torch.no_grad()
    def synthesize(
        self,
        tokens: Tensor,
        token_lengths: Tensor,
        speaker_ids: Tensor,
        *,
        speed: float = 1.0,
        noise: float = 0.667,
        duration_noise: float = 0.8,
    ) -> Speech:
        """Speak `(batch, tokens)`; lengths and speaker ids are `(batch,)`."""
        speaker = self.speaker_vectors(speaker_ids)
        draft = self.draft(tokens, token_lengths, speaker, speed, noise, duration_noise)
        return Speech(self.decoder(draft.latent.mT, speaker), draft.frame_lengths, draft.alignment)

    def draft(
        self,
        tokens: Tensor,
        token_lengths: Tensor,
        speaker: Tensor | None,
        speed: float | Tensor,
        noise: float | Tensor,
        duration_noise: float | Tensor,
    ) -> Draft:
        """All of `synthesize` but the decoder. An exported graph passes the controls as tensors."""
        token_mask = length_mask(token_lengths, tokens.shape[1])
        states, prior = self.text_encoder(tokens, token_mask)

        log_durations = self.durations.predict(states, token_mask, speaker, duration_noise)
        durations = (log_durations.exp().clamp(max=_MAX_TOKEN_FRAMES) / speed).ceil().clamp(min=1)
        durations = (durations * token_mask).long().squeeze(2)
        frame_lengths = durations.sum(1)
        frames = cast(int, frame_lengths.max())  # not `int()`, which an export would freeze
        frame_mask = length_mask(frame_lengths, frames)
        alignment = alignment_from_durations(durations, frames)

        latent = self.flow.inverse(prior.along(alignment).sample(noise), frame_mask, speaker)
        return Draft(latent * frame_mask, frame_lengths, alignment, states)

    def speaker_vectors(self, speaker_ids: Tensor) -> Tensor | None:
        """`(batch,)` ids to `(batch, 1, speaker_channels)`; `None` in a model with one speaker."""
        return None if self.speakers is None else self.speakers(speaker_ids)[:, None]


def build_vits(card: ModelCard) -> Vits:
    """The untrained network that a card describes."""
    sizes = VitsSettings.model_validate(card.model)
    return Vits(sizes, len(card.symbols), len(card.speakers), card.audio.bins, card.audio)
