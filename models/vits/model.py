"""The VITS generator: everything but the discriminators."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from models.layers.alignment import (
    alignment_from_durations,
    detour_from_even_pace,
    gaussian_scores,
    search_alignment,
    with_noise,
)
from models.layers.sequences import length_mask, random_starts, take_segments
from models.vits.durations import (
    DeterministicDurations,
    DurationPass,
    StochasticDurations,
    log_duration_error,
)
from models.vits.encoders import Gaussian, PosteriorEncoder, TextEncoder
from models.vits.flow import Flow, ShiftCoupling
from models.vits.inputs import ExtraInputs, Extras
from models.vits.losses import pace_loss
from models.vits.pitched_decoder import PitchedDecoder, PitchPredictor, pitch_loss
from models.vits.settings import VitsSettings
from models.vocoders.hifigan import HifiGan
from utils.acoustic_inputs import PitchTrack
from utils.model_folder import ModelCard
from utils.settings import TONES, AudioSettings
from utils.sizes import built_within_memory

SYMBOL_TABLE = "text_encoder.embedding.weight"
# Speaking never reaches these parts, so exported files lack them.
POSTERIOR_ENCODER = ("posterior_encoder.",)
DURATION_POSTERIOR = ("durations.posterior_", "durations.flow.couplings.0.")
TRAINING_ONLY = POSTERIOR_ENCODER + DURATION_POSTERIOR

# Piper's table has this many rows. The spare ones take symbols that a corpus adds.
MIN_SYMBOL_ROWS = 256
# An undertrained duration predictor can ask for more frames than fit in memory.
MAX_TOKEN_FRAMES = 250


class TrainingPass(NamedTuple):
    audio: Tensor  # (batch, 1, samples): one decoded segment of each clip
    segment_starts: Tensor  # (batch,): the frame at which each segment begins
    alignment: Tensor  # (batch, frames, tokens)
    flowed: Tensor  # (batch, frames, latent_channels): the posterior's sample, after the flow
    posterior: Gaussian  # per frame
    prior: Gaussian  # per frame
    frame_mask: Tensor  # (batch, frames, 1)
    duration_loss: Tensor  # scalar
    durations: DurationPass | None = None  # with `return_duration_pass`
    # Only a source-filter decoder gives these.
    takes: Tensor | None = None  # (2, batch, 1, samples): `audio`, and another draw of its noise
    pitch_loss: Tensor | None = None  # scalar


class Speech(NamedTuple):
    audio: Tensor  # (batch, 1, samples)
    frame_lengths: Tensor  # (batch,)
    alignment: Tensor  # (batch, frames, tokens)


class Draft(NamedTuple):
    """All that synthesis computes before the decoder."""

    latent: Tensor  # (batch, frames, latent_channels)
    frame_lengths: Tensor  # (batch,)
    alignment: Tensor  # (batch, frames, tokens)
    states: Tensor  # (batch, tokens, hidden_channels): the text encoder's
    pitch: Tensor | None = None  # (batch, frames), in Hz, for a source-filter decoder


class Vits(nn.Module):
    def __init__(
        self,
        sizes: VitsSettings,
        symbols: int,
        speakers: int,
        bins: int,
        audio: AudioSettings | None = None,
        languages: int = 1,
        feature_channels: Mapping[str, int] = {},
    ) -> None:
        """`audio` is for a posterior encoder that reads mels, and for a source-filter decoder.

        `feature_channels` has the widths of the extras `style` and `bert_<language>`.
        """
        super().__init__()
        mel = audio if sizes.posterior_input == "mel" else None
        if audio is None and (sizes.posterior_input == "mel" or sizes.source_filter):
            raise ValueError("a posterior_input of mel and a source_filter need `audio`")
        hidden = sizes.hidden_channels
        speaker = sizes.speaker_channels if speakers > 1 or sizes.lone_speaker_vector else 0
        self.speakers = nn.Embedding(speakers, speaker) if speaker else None
        self.text_encoder = TextEncoder(sizes, max(symbols, MIN_SYMBOL_ROWS), speaker)
        self.posterior_encoder = PosteriorEncoder(sizes, bins, speaker, mel)
        self.flow = Flow(ShiftCoupling(sizes, speaker) for _ in range(sizes.flow_couplings))
        self.decoder: HifiGan | PitchedDecoder
        self.pitch_predictor = None
        if sizes.source_filter and audio:
            self.decoder = PitchedDecoder(
                sizes.latent_channels, speaker, sizes.source_filter, audio
            )
            self.pitch_predictor = PitchPredictor(hidden, speaker, sizes.source_filter)
        else:
            self.decoder = HifiGan(sizes.latent_channels, sizes.decoder, speaker)
        self.durations: StochasticDurations | DeterministicDurations
        if sizes.duration_predictor == "deterministic":
            self.durations = DeterministicDurations(hidden, sizes.duration_dropout, speaker)
        else:
            self.durations = StochasticDurations(hidden, sizes.duration_dropout, speaker)
        self.steady_durations = None  # the deterministic predictor, in a model that has both
        if sizes.duration_predictor == "both":
            self.steady_durations = DeterministicDurations(hidden, sizes.duration_dropout, speaker)
        inputs = sizes.inputs
        self.inputs = ExtraInputs(
            hidden,
            tones=TONES if inputs.tones else 0,
            languages=languages if inputs.languages else 0,
            bert={language: feature_channels[f"bert_{language}"] for language in inputs.bert},
            style=feature_channels["style"] if inputs.style else 0,
        )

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
        *,
        extras: Extras | None = None,
        alignment_noise: float = 0.0,
        even_pace: float = 0.0,
        return_duration_pass: bool = False,
        track: PitchTrack | None = None,
    ) -> TrainingPass:
        """Align `(batch, tokens)` with `(batch, bins, frames)` and decode a segment of each clip.

        Lengths and speaker ids are `(batch,)`. A clip needs at least `segment_frames` frames, and
        at least one frame per token. `pace_weight` adds `pace_loss` to the duration loss, for
        durations drawn with `pace_noise`. `return_duration_pass` is for a duration discriminator.
        `even_pace` draws the alignment to the diagonal. A source-filter decoder needs `track`.
        """
        token_mask = length_mask(token_lengths, tokens.shape[1])
        frame_mask = length_mask(frame_lengths, spectrogram.shape[2])
        speaker = self.speaker_vectors(speaker_ids)

        states, prior = self._encode(tokens, token_mask, speaker, extras)
        posterior = self.posterior_encoder(spectrogram, frame_mask, speaker)
        latent = posterior.sample() * frame_mask
        flowed = self.flow(latent, frame_mask, speaker)

        scores = gaussian_scores(flowed, *prior)
        if alignment_noise:
            scores = with_noise(scores, frame_mask, token_mask, alignment_noise)
        if even_pace:
            scores = scores - even_pace * detour_from_even_pace(frame_mask, token_mask)
        alignment = search_alignment(scores, frame_mask, token_mask)

        text = states, token_mask, speaker
        durations = alignment.sum(1)[..., None]
        duration_loss = self.durations(*text, durations)
        predicted = duration_pass = None
        if self.steady_durations is not None:
            predicted = self.steady_durations.predict(*text)
            duration_loss = duration_loss + log_duration_error(predicted, durations, token_mask)
        if pace_weight:
            drawn = self.durations.predict(*text, pace_noise)
            duration_loss = duration_loss + pace_weight * pace_loss(drawn, durations, token_mask)
        if return_duration_pass:
            if predicted is None:
                predicted = self.durations.predict(*text, noise_scale=1.0)
            duration_pass = DurationPass(*text, durations.clamp(min=1).log(), predicted)

        starts = random_starts(frame_lengths, segment_frames)
        segments = take_segments(latent.mT, starts, segment_frames)
        takes = pitch_error = None
        if isinstance(self.decoder, PitchedDecoder):
            assert self.pitch_predictor is not None
            assert track is not None, "a source-filter decoder trains with track=batch.track"
            takes = self.decoder.two_takes(segments.mT, track, starts, speaker)
            audio = takes[0]
            pitch = self.pitch_predictor(states, alignment, frame_mask, speaker)
            pitch_error = pitch_loss(pitch, track, frame_mask)
        else:
            audio = self.decoder(segments, speaker)
        prior = prior.along(alignment)
        return TrainingPass(
            audio,
            starts,
            alignment,
            flowed,
            posterior,
            prior,
            frame_mask,
            duration_loss,
            duration_pass,
            takes,
            pitch_error,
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
        sdp_ratio: float = 0.2,
        extras: Extras | None = None,
    ) -> Speech:
        """Speak `(batch, tokens)`; lengths and speaker ids are `(batch,)`.

        With both duration predictors, `sdp_ratio` is the stochastic one's share.
        """
        speaker = self.speaker_vectors(speaker_ids)
        controls = speed, noise, duration_noise, sdp_ratio
        draft = self.draft(tokens, token_lengths, speaker, *controls, extras)
        return Speech(self.decode(draft, speaker), draft.frame_lengths, draft.alignment)

    def draft(
        self,
        tokens: Tensor,
        token_lengths: Tensor,
        speaker: Tensor | None,
        speed: float | Tensor,
        noise: float | Tensor,
        duration_noise: float | Tensor,
        sdp_ratio: float = 0.2,
        extras: Extras | None = None,
    ) -> Draft:
        """Runs `synthesize` up to the decoder. An exported graph passes the controls as tensors."""
        token_mask = length_mask(token_lengths, tokens.shape[1])
        states, prior = self._encode(tokens, token_mask, speaker, extras)

        log_durations = self.durations.predict(states, token_mask, speaker, duration_noise)
        if self.steady_durations is not None:
            steady = self.steady_durations.predict(states, token_mask, speaker)
            log_durations = sdp_ratio * log_durations + (1 - sdp_ratio) * steady
        durations = (log_durations.exp().clamp(max=MAX_TOKEN_FRAMES) / speed).ceil().clamp(min=1)
        durations = (durations * token_mask).long().squeeze(2)
        frame_lengths = durations.sum(1)
        frames = cast(int, frame_lengths.max())  # not `int()`, which an export would freeze
        frame_mask = length_mask(frame_lengths, frames)
        alignment = alignment_from_durations(durations, frames)

        latent = self.flow.inverse(prior.along(alignment).sample(noise), frame_mask, speaker)
        pitch = None
        if self.pitch_predictor is not None:
            pitch = self.pitch_predictor(states, alignment, frame_mask, speaker)
        return Draft(latent * frame_mask, frame_lengths, alignment, states, pitch)

    def decode(self, draft: Draft, speaker: Tensor | None) -> Tensor:
        """The draft's audio, as `(batch, 1, samples)`."""
        if draft.pitch is None:
            return self.decoder(draft.latent.mT, speaker)
        return self.decoder(draft.latent, draft.pitch, speaker)

    def speaker_vectors(self, speaker_ids: Tensor) -> Tensor | None:
        """`(batch,)` ids to `(batch, 1, speaker_channels)`, or None without a speaker table."""
        return None if self.speakers is None else self.speakers(speaker_ids)[:, None]

    def _encode(
        self, tokens: Tensor, mask: Tensor, speaker: Tensor | None, extras: Extras | None
    ) -> tuple[Tensor, Gaussian]:
        return self.text_encoder(tokens, mask, speaker, partial(self.inputs, extras=extras or {}))


def build_vits(card: ModelCard) -> Vits:
    """The untrained network that a card describes."""
    sizes = VitsSettings.model_validate(card.model)
    counts = len(card.symbols), len(card.speakers), card.audio.bins
    inputs = len(card.text.languages), card.feature_channels
    vits = built_within_memory(partial(Vits, sizes, *counts, card.audio, *inputs), "model", sizes)
    if vits.inputs.style is not None and card.style_vectors:
        vits.inputs.style.centre.copy_(torch.tensor(card.style_vectors[0]))
    return vits
