"""The VITS generator: everything but the discriminators."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from models.layers.alignment import alignment_from_durations, gaussian_scores, search_alignment
from models.layers.sequences import length_mask, random_starts, take_segments
from models.vits.durations import DeterministicDurations, StochasticDurations
from models.vits.encoders import Gaussian, PosteriorEncoder, TextEncoder
from models.vits.flow import Flow
from models.vits.settings import VitsSettings
from models.vocoders.hifigan import HifiGan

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


class Vits(nn.Module):
    def __init__(self, sizes: VitsSettings, symbols: int, speakers: int, bins: int) -> None:
        super().__init__()
        hidden, latent = sizes.hidden_channels, sizes.latent_channels
        speaker = sizes.speaker_channels if speakers > 1 else 0
        self.speakers = nn.Embedding(speakers, speaker) if speaker else None
        self.text_encoder = TextEncoder(
            max(symbols, _MIN_SYMBOL_ROWS), hidden, latent, **sizes.text_encoder.model_dump()
        )
        self.posterior_encoder = PosteriorEncoder(
            bins, hidden, latent, sizes.posterior_layers, speaker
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
    ) -> TrainingPass:
        """Align `(batch, tokens)` with `(batch, bins, frames)` and decode a segment of each clip.

        Lengths and speaker ids are `(batch,)`. A clip needs at least `segment_frames` frames, and
        at least one frame per token.
        """
        token_mask = length_mask(token_lengths, tokens.shape[1])
        frame_mask = length_mask(frame_lengths, spectrogram.shape[2])
        speaker = self._speaker(speaker_ids)

        states, prior = self.text_encoder(tokens, token_mask)
        posterior = self.posterior_encoder(spectrogram, frame_mask, speaker)
        latent = posterior.sample() * frame_mask
        flowed = self.flow(latent, frame_mask, speaker)

        alignment = search_alignment(gaussian_scores(flowed, *prior), frame_mask, token_mask)
        duration_loss = self.durations(states, token_mask, speaker, alignment.sum(1)[..., None])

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
        token_mask = length_mask(token_lengths, tokens.shape[1])
        speaker = self._speaker(speaker_ids)
        states, prior = self.text_encoder(tokens, token_mask)

        log_durations = self.durations.predict(states, token_mask, speaker, duration_noise)
        durations = (log_durations.exp().clamp(max=_MAX_TOKEN_FRAMES) / speed).ceil().clamp(min=1)
        durations = (durations * token_mask).long().squeeze(2)
        frame_lengths = durations.sum(1)
        frames = int(frame_lengths.max())
        frame_mask = length_mask(frame_lengths, frames)
        alignment = alignment_from_durations(durations, frames)

        latent = self.flow.inverse(prior.along(alignment).sample(noise), frame_mask, speaker)
        return Speech(self.decoder((latent * frame_mask).mT, speaker), frame_lengths, alignment)

    def _speaker(self, speaker_ids: Tensor) -> Tensor | None:
        return None if self.speakers is None else self.speakers(speaker_ids)[:, None]
