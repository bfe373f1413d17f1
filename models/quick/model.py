"""The quick voice: text to durations, durations to frames, and frames to audio."""

from functools import partial
from typing import NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.layers.alignment import alignment_from_durations
from models.layers.convnext import ConvNextStack
from models.layers.dropout import Dropout
from models.layers.sequences import length_mask
from models.quick.aligner import TokenAligner, alignment_features, alignment_loss, best_alignment
from models.quick.base_encoder import BaseEncoder
from models.quick.durations import MeanDurations
from models.quick.flow import FrameFlow, Guidance
from models.quick.frames import FRAME_CHANNELS, LOG_PITCH, FrameStatistics
from models.source_filter.decoder import SourceFilterDecoder
from models.vits.losses import duration_deviance
from models.vits.model import MAX_TOKEN_FRAMES, MIN_SYMBOL_ROWS, Speech
from models.vits.settings import VitsSettings
from utils.errors import UserError
from utils.model_folder import CARD, ModelCard
from utils.settings import AudioSettings
from utils.sizes import built_within_memory

# Speaking never reaches these parts, so exported files lack them.
QUICK_TRAINING_ONLY = ("aligner.", "base_voice_vector")

_DECODER_SPEAKER_CHANNELS = 16
_DECODER_INPUT_NOISE = 0.03  # in deviations; it prepares the decoder for predicted frames
_TEXTLESS_SHARE = 0.12  # of the clips in training, so that guidance has something to compare with
_DURATION_JITTER = 0.1  # the deviation of a log duration, at a `duration_noise` of 1


class Utterances(NamedTuple):
    """Whole sentences, for the text side."""

    tokens: Tensor  # (batch, tokens)
    token_lengths: Tensor  # (batch,)
    base_states: Tensor  # (batch, tokens, channels): the base encoder's; 0 channels without one
    frames: Tensor  # (batch, frames, FRAME_CHANNELS), normalised
    frame_lengths: Tensor  # (batch,)
    speaker_ids: Tensor | None  # (batch,); None stands for the base voice
    durations: Tensor | None = None  # (batch, tokens), where they are known


class Segments(NamedTuple):
    """Short pieces of recordings, for the decoder."""

    frames: Tensor  # (batch, frames, FRAME_CHANNELS), not normalised
    audio: Tensor  # (batch, 1, frames * hop)
    phase: Tensor  # (batch, frames * hop): the distance from the nearest glottal pulse, in periods
    speaker_ids: Tensor  # (batch,)


class TextPass(NamedTuple):
    alignment: Tensor  # (batch, frames, tokens)
    alignment_loss: Tensor  # these three are scalars
    duration_loss: Tensor
    flow_loss: Tensor


class QuickPass(NamedTuple):
    takes: Tensor  # (2, batch, 1, samples): each segment, decoded twice
    corpus: TextPass
    lesson: TextPass | None


class QuickVoice(nn.Module):
    statistics: Tensor

    def __init__(
        self,
        sizes: VitsSettings,
        symbols: int,
        statistics: Tensor,
        audio: AudioSettings,
        reads_letters: bool = False,
    ) -> None:
        """`statistics` is `(speakers, 4, FRAME_CHANNELS)`: the fields of `FrameStatistics`."""
        super().__init__()
        quick = sizes.quick
        assert quick is not None
        channels = quick.channels
        speakers = len(statistics)
        self.flow_steps = quick.flow_steps
        self.max_contrast = quick.max_contrast
        self.text_guidance = quick.text_guidance
        self.register_buffer("statistics", statistics, persistent=False)

        base_channels = sizes.hidden_channels if quick.base_symbols else 0
        self.base_encoder = self.from_base = None
        if quick.base_symbols:
            self.base_encoder = BaseEncoder(quick.base_symbols, base_channels, sizes.text_encoder)
            self.from_base = nn.Linear(base_channels, channels)
        symbol_rows = max(symbols, MIN_SYMBOL_ROWS)
        self.aligner = TokenAligner(symbol_rows, base_channels, reads_letters)

        self.embedding = nn.Embedding(symbol_rows, channels)
        nn.init.normal_(self.embedding.weight, std=0.5)
        self.input_dropout = Dropout(quick.input_dropout)
        # To know how a letter sounds, the encoder must see its whole word.
        layers, kernel = (2 * quick.text_layers, 9) if reads_letters else (quick.text_layers, 5)
        self.encoder = ConvNextStack(channels, 2 * channels, layers, kernel, quick.dropout)
        self.speakers = nn.Embedding(speakers, channels)
        nn.init.normal_(self.speakers.weight, std=0.3)
        self.base_voice_vector = nn.Parameter(0.3 * torch.randn(channels))

        self.durations = MeanDurations(symbol_rows, base_channels, speakers)
        self.position = nn.Linear(4, channels)
        self.flow = FrameFlow(channels, quick.flow_layers, quick.dropout)

        self.decoder_speakers = nn.Embedding(speakers, _DECODER_SPEAKER_CHANNELS)
        nn.init.normal_(self.decoder_speakers.weight, std=0.3)
        self.decoder = SourceFilterDecoder(
            FRAME_CHANNELS + _DECODER_SPEAKER_CHANNELS,
            quick.decoder_channels,
            quick.decoder_layers,
            audio.sample_rate,
            audio.hop_length,
        )

    def forward(
        self,
        corpus: Utterances,
        segments: Segments,
        lesson: Utterances | None,
        alignment_noise: float = 0,
    ) -> QuickPass:
        """The training pass. `alignment_noise`, from 1 to 0, lets the search explore at first."""
        decoder_input = self._decoder_input(segments.frames, segments.speaker_ids)
        if self.training:
            noise = _DECODER_INPUT_NOISE * self.flow.scales * torch.randn_like(segments.frames)
            decoder_input = decoder_input + F.pad(noise, (0, _DECODER_SPEAKER_CHANNELS))
        pitch = segments.frames[..., LOG_PITCH].exp()
        return QuickPass(
            self.decoder.two_takes(decoder_input, pitch, segments.phase),
            self.text_pass(corpus, alignment_noise),
            None if lesson is None else self.text_pass(lesson),
        )

    def text_pass(self, utterances: Utterances, alignment_noise: float = 0) -> TextPass:
        """Align the utterances, and score the durations and frames predicted for them."""
        tokens, frames = utterances.tokens, utterances.frames
        token_mask = length_mask(utterances.token_lengths, tokens.shape[1])
        frame_mask = length_mask(utterances.frame_lengths, frames.shape[1])

        features = alignment_features(frames, frame_mask)
        token_sounds = self.aligner(tokens, token_mask, utterances.base_states)
        if utterances.durations is None:
            alignment = best_alignment(
                features, token_sounds, frame_mask, token_mask, alignment_noise
            )
        else:
            alignment = alignment_from_durations(utterances.durations, frames.shape[1])
        durations = alignment.sum(1)[..., None]

        base_states, speaker_ids = utterances.base_states, utterances.speaker_ids
        expected_durations = self.durations(tokens, token_mask, base_states, speaker_ids)
        states = self._encode(tokens, token_mask, base_states)
        if self.training:
            states = states * (torch.rand_like(states[:, :1, :1]) >= _TEXTLESS_SHARE)
        text = self._spread(states, alignment) + self._speaker_vectors(speaker_ids)
        return TextPass(
            alignment,
            alignment_loss(features, token_sounds.along(alignment), frame_mask),
            duration_deviance(expected_durations, durations, token_mask),
            self.flow.loss(frames, text, frame_mask),
        )

    @torch.no_grad()
    def synthesize(
        self,
        tokens: Tensor,
        token_lengths: Tensor,
        speaker_ids: Tensor,
        *,
        speed: float | Tensor = 1.0,
        noise: float | Tensor = 0.0,
        duration_noise: float | Tensor = 0.0,
    ) -> Speech:
        """Speak `(batch, tokens)`; lengths and speaker ids are `(batch,)`."""
        token_mask = length_mask(token_lengths, tokens.shape[1])
        base_states = None if self.base_encoder is None else self.base_encoder(tokens, token_mask)

        durations = self.durations(tokens, token_mask, base_states, speaker_ids)
        jitter = _DURATION_JITTER * duration_noise * torch.randn_like(durations)
        durations = (durations * jitter.exp()).clamp(1, MAX_TOKEN_FRAMES) * token_mask / speed
        # Rounding the ends, and not each duration, keeps the speaker's pace.
        ends = (durations[..., 0].cumsum(1) + 0.5).long().clamp(min=1)
        whole_durations = ends - F.pad(ends[:, :-1], (1, 0))
        frame_lengths = ends[:, -1]
        frame_count = cast(int, frame_lengths.max())  # not `int()`, which an export would freeze
        frame_mask = length_mask(frame_lengths, frame_count)
        alignment = alignment_from_durations(whole_durations, frame_count)

        states = self._encode(tokens, token_mask, base_states)
        speaker = self._speaker_vectors(speaker_ids)
        text = self._spread(states, alignment) + speaker
        textless = self._spread(torch.zeros_like(states), alignment) + speaker
        guidance = Guidance(textless, self.text_guidance)
        statistics = self._statistics_of(speaker_ids)
        frames = self.flow.sample(text, frame_mask, noise, self.flow_steps, guidance)
        frames = statistics.restored(frames)
        frames = statistics.with_contrast(frames, frame_mask, self.max_contrast)
        audio = self.decoder(self._decoder_input(frames, speaker_ids), frames[..., LOG_PITCH].exp())
        return Speech(audio, frame_lengths, alignment)

    def _encode(self, tokens: Tensor, mask: Tensor, base_states: Tensor | None) -> Tensor:
        embedded = self.embedding(tokens)
        if self.from_base is not None:
            embedded = embedded + self.from_base(base_states)
        return self.encoder(self.input_dropout(embedded), mask)

    def _speaker_vectors(self, speaker_ids: Tensor | None) -> Tensor:
        if speaker_ids is None:
            return self.base_voice_vector
        return self.speakers(speaker_ids)[:, None]

    def _spread(self, states: Tensor, alignment: Tensor) -> Tensor:
        """Give each frame its token's state, and its position within that token."""
        durations = alignment.sum(1, keepdim=True)
        duration = (alignment * durations).sum(2, keepdim=True).clamp(min=1)
        elapsed = (alignment * alignment.cumsum(1)).sum(2, keepdim=True) - 0.5
        position = [
            2 * elapsed / duration - 1,
            duration.log() - 1,
            2 * torch.exp(-elapsed / 3),
            2 * torch.exp((elapsed - duration) / 3),
        ]
        return alignment @ states + self.position(torch.cat(position, dim=2))

    def _statistics_of(self, speaker_ids: Tensor) -> FrameStatistics:
        return FrameStatistics(*self.statistics[speaker_ids].split(1, dim=1))

    def _decoder_input(self, frames: Tensor, speaker_ids: Tensor) -> Tensor:
        normalised = self._statistics_of(speaker_ids).normalised(frames)
        speaker = self.decoder_speakers(speaker_ids)[:, None].expand(-1, frames.shape[1], -1)
        return torch.cat([normalised, speaker], dim=2)


def build_quick_voice(card: ModelCard) -> QuickVoice:
    """The untrained network that a card describes."""
    sizes = VitsSettings.model_validate(card.model)
    if len(card.frame_statistics) != len(card.speakers):
        raise UserError(f"{CARD}: frame_statistics needs an entry for each speaker.")
    statistics = torch.tensor(card.frame_statistics)
    reads_letters = card.text.phonemizer in ("characters", "letters")
    build = partial(QuickVoice, sizes, len(card.symbols), statistics, card.audio, reads_letters)
    return built_within_memory(build, "model", sizes)
