"""FastSpeech 2 (Ren et al., 2020, arXiv 2006.04558): text to a mel spectrogram, all at once."""

import math
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from models.acoustic.adapters import add_adapter
from models.acoustic.harmonics import Harmonics
from models.acoustic.postnet import Postnet
from models.acoustic.prosody import MixtureProsody, ReferenceProsody
from models.acoustic.settings import AcousticSettings, AdapterSettings
from models.acoustic.stacks import Coder, Stack
from models.acoustic.variances import (
    ENERGY_UNIT,
    PITCH_UNITS_PER_OCTAVE,
    Context,
    Contour,
    Durations,
    Timing,
    hertz,
    pitch_units,
    whole_frames,
)
from models.aligners.attention import Attention, DistanceAttention
from models.layers.convolution import Conv
from models.layers.sequences import length_mask
from utils.acoustic_inputs import Speech, Text
from utils.errors import UserError
from utils.model_folder import CARD, ModelCard
from utils.settings import AudioSettings
from utils.sizes import built_within_memory

_MIN_ROWS = 256  # in the phone table; the spare rows take phones that a corrected corpus adds
_MEL_MEAN, _MEL_STD = -5.0, 2.0  # roughly those of speech


class Prediction(NamedTuple):
    mel: Tensor  # (batch, mels, frames), after the postnet if there is one
    timing: Timing
    pitch: Tensor  # (batch, frames): predicted, in Hz, and 0 where unvoiced
    energy: Tensor  # (batch, frames): predicted, on the logarithmic scale of `Speech.energy`


class Output(NamedTuple):
    prediction: Prediction  # with the recording's durations, and a mel from its pitch and energy
    decoded: Tensor  # (batch, mels, frames), before the postnet
    log_durations: Tensor  # (batch, tokens)
    attention: Attention | None  # if the model's aligner found the durations
    pitch_losses: Tensor  # (batch,)
    energy_losses: Tensor  # (batch,)
    prosody_losses: Tensor | None  # (batch,)


class AcousticModel(nn.Module):
    """`speakers` is the size of a table, or an encoder's `(speakers, width)` embeddings."""

    speaker_embeddings: Tensor | None

    def __init__(
        self, sizes: AcousticSettings, audio: AudioSettings, symbols: int, speakers: int | Tensor
    ) -> None:
        super().__init__()
        channels, mels = sizes.channels, audio.n_mels
        rows = max(symbols, _MIN_ROWS)
        # A mark is a stress, a tone or a punctuation mark.
        self.phones, self.marks = (nn.Embedding(rows, channels, padding_idx=0) for _ in range(2))
        nn.init.zeros_(self.marks.weight)  # so that a mark that the corpus lacks does nothing
        embeddings = None if isinstance(speakers, int) else speakers
        self.register_buffer("speaker_embeddings", embeddings, persistent=False)
        self.speakers: nn.Embedding | nn.Linear
        if isinstance(speakers, int):
            self.speakers = nn.Embedding(speakers, channels)
            nn.init.normal_(self.speakers.weight, std=0.1)
        else:
            self.speakers = nn.Linear(speakers.shape[1], channels)
        self.adapter: nn.Embedding | None = None  # an offset to the vector of each new speaker

        self.encoder = Coder(sizes, sizes.encoder)
        self.aligner = None
        if sizes.learn_alignment:
            self.aligner = DistanceAttention(channels, mels, sizes.aligner)
        prosody_class = MixtureProsody if sizes.prosody.method == "mixture" else ReferenceProsody
        self.prosody: MixtureProsody | ReferenceProsody | None = None
        if sizes.prosody.method:
            self.prosody = prosody_class(channels, mels, sizes.prosody)
        self.durations = Durations(sizes)
        self.pitch = Contour(sizes, sizes.pitch, voicing=True)
        self.energy = Contour(sizes, sizes.energy)
        self.progress = nn.Linear(2, channels, bias=False)
        self.contours = Conv(3, channels, 3)

        self.decoder = Coder(sizes, sizes.decoder)
        self.harmonics = Harmonics(audio) if sizes.harmonics else None
        self.head = nn.Linear(channels, 2 * mels if sizes.harmonics else mels)
        self.postnet = Postnet(mels, sizes.postnet) if sizes.postnet.layers else None

    def adapt(self, sizes: AdapterSettings, speakers: int) -> None:
        """Add adapters, and a vector for each new speaker. No tensor changes its name or value."""
        channels = self.encoder.channels
        self.adapter = nn.Embedding.from_pretrained(torch.zeros(speakers, channels), freeze=False)
        parts: dict[str, list[Stack]] = {
            "encoder": [self.encoder],
            "predictors": [self.durations.predictor, self.pitch.predictor, self.energy.predictor],
            "decoder": [self.decoder],
        }
        for name, stacks in parts.items():
            if name in sizes.parts:
                for stack in stacks:
                    add_adapter(stack, sizes, channels)

    def forward(self, text: Text, speech: Speech, hard: bool = True) -> Output:
        """The training pass. Unless `hard`, a learnt alignment blends the tokens of each frame."""
        embedded, encoded, speaker, mask = self._encode(text, None)
        attention = prosody_losses = None
        durations = speech.durations
        if durations is None:
            assert self.aligner is not None
            attention = self.aligner(embedded + speaker, text.lengths, speech.mel, speech.lengths)
            durations = attention.path.sum(1).long()
        timing = Timing.from_durations(durations, mask, speech.mel.shape[2])
        if self.prosody is not None:
            mel = (speech.mel.mT - _MEL_MEAN) / _MEL_STD
            added, prosody_losses = self.prosody(encoded + speaker, mel, timing)
            encoded = encoded + added
        if attention is None or hard:
            frames = timing.spread(encoded)
        else:
            frames = attention.log_weights.softmax(2) @ encoded
        context = Context(encoded, frames + self.progress(timing.progress()), speaker, timing)

        voiced = speech.voiced[..., None]
        real_pitch = pitch_units(speech.pitch)[..., None]
        real_energy = speech.energy[..., None] / ENERGY_UNIT
        pitch_output, energy_output = self.pitch(context), self.energy(context)
        target_pitch, target_voiced = self.pitch.target(real_pitch, voiced, timing)
        target_energy, _ = self.energy.target(real_energy, voiced, timing)
        decoded, mel = self._decode(context, target_pitch, target_voiced, target_energy)
        pitch, predicted_voiced = self.pitch.predict(pitch_output, timing)
        energy, _ = self.energy.predict(energy_output, timing)
        return Output(
            _prediction(mel, timing, pitch, predicted_voiced, energy),
            decoded,
            self.durations(encoded, mask, speaker),
            attention,
            self.pitch.loss(pitch_output, real_pitch, voiced, timing),
            self.energy.loss(energy_output, real_energy, voiced, timing),
            prosody_losses,
        )

    @torch.no_grad()
    def synthesize(
        self,
        text: Text,
        speed: float = 1.0,
        pitch: float = 1.0,
        energy: float = 1.0,
        noise: float = 0.0,
        embeddings: Tensor | None = None,
    ) -> Prediction:
        """The controls are factors; `noise` is for the mixture model of prosody.

        `(batch, width)` `embeddings` of the speaker encoder take the place of the stored ones.
        """
        _, encoded, speaker, mask = self._encode(text, embeddings)
        if self.prosody is not None:
            encoded = encoded + self.prosody.predict(encoded + speaker, mask, noise)
        log_durations = self.durations(encoded, mask, speaker)
        durations = whole_frames(log_durations, mask[..., 0] & ~text.gaps, speed)
        timing = Timing.from_durations(durations, mask, int(durations.sum(1).max()))
        frames = timing.spread(encoded) + self.progress(timing.progress())
        context = Context(encoded, frames, speaker, timing)
        pitches, voiced = self.pitch.predict(self.pitch(context), timing)
        energies, _ = self.energy.predict(self.energy(context), timing)
        pitches = pitches + PITCH_UNITS_PER_OCTAVE * math.log2(pitch)
        energies = energies + math.log(energy) / ENERGY_UNIT
        _, mel = self._decode(context, pitches, voiced, energies)
        return _prediction(mel, timing, pitches, voiced, energies)

    def _encode(self, text: Text, embeddings: Tensor | None) -> tuple[Tensor, ...]:
        """The tokens before and after the encoder, the `(batch, 1, channels)` speaker, the mask."""
        mask = length_mask(text.lengths, text.tokens.shape[1])
        if self.speaker_embeddings is not None:
            stored = self.speaker_embeddings
            speaker = self.speakers(stored[text.speaker_ids] if embeddings is None else embeddings)
        elif self.adapter is None:
            speaker = self.speakers(text.speaker_ids)
        else:  # a new speaker starts as the mean of the base model's speakers
            speaker = self.speakers.weight.mean(0)
        if self.adapter is not None:
            speaker = speaker + self.adapter(text.speaker_ids)
        speaker = speaker[:, None]
        embedded = self.phones(text.tokens) + self.marks(text.marks)
        return embedded, self.encoder(embedded, mask, speaker), speaker, mask

    def _decode(
        self, context: Context, pitch: Tensor, voiced: Tensor, energy: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`(batch, mels, frames)` before and after the postnet, from `(batch, frames, 1)` each."""
        mask, speaker = context.timing.frame_mask, context.speaker
        contours = self.contours(torch.cat([pitch, voiced, energy], 2) * mask)
        mel = self.head(self.decoder(context.frames + speaker + contours, mask, speaker)).float()
        if self.harmonics is not None:
            envelope, depth = mel.chunk(2, 2)
            mel = envelope + depth.sigmoid() * voiced * self.harmonics(hertz(pitch[..., 0]))
        refined = mel if self.postnet is None else mel + self.postnet(mel, mask)
        return (mel * _MEL_STD + _MEL_MEAN).mT, (refined * _MEL_STD + _MEL_MEAN).mT


def _prediction(
    mel: Tensor, timing: Timing, pitch: Tensor, voiced: Tensor, energy: Tensor
) -> Prediction:
    return Prediction(mel, timing, (hertz(pitch) * voiced)[..., 0], energy[..., 0] * ENERGY_UNIT)


def build_acoustic(card: ModelCard) -> AcousticModel:
    """The untrained network that a card describes."""
    sizes = AcousticSettings.model_validate(card.model)
    adapter = card.adapter
    speakers: int | Tensor = adapter.base_speakers if adapter else len(card.speakers)
    if sizes.speaker_encoder:
        widths = [len(embedding) for embedding in card.speaker_embeddings]
        if len(widths) != len(card.speakers) or len(set(widths)) != 1:
            raise UserError(f"{CARD}: speaker_embeddings needs an equally long list per speaker.")
        speakers = torch.tensor(card.speaker_embeddings)
    build = partial(AcousticModel, sizes, card.audio, len(card.symbols), speakers)
    if not adapter:
        return built_within_memory(build, "model", sizes)
    adapter_sizes = AdapterSettings.model_validate(adapter.sizes)

    def build_adapted() -> AcousticModel:
        model = built_within_memory(build, "model", sizes)
        model.adapt(adapter_sizes, len(card.speakers))
        return model

    return built_within_memory(build_adapted, "adapter", adapter_sizes)
