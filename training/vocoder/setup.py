"""The recordings, the loaders and the networks of a vocoder's run."""

from functools import partial

from torch import nn

from data.audio.mel_files import TeacherMels
from data.batches.loaders import Loaders
from data.batches.segments import SegmentDataset, collate_segments
from data.corpus import Recordings, load_clips
from inference.vocoder import check_mel_folder
from models.vocoders.building import build_vocoder, vocoder_card
from models.vocoders.discriminators import Discriminators
from models.vocoders.envelope import EDGE_FRAMES
from models.vocoders.wavernn import CONTEXT_FRAMES
from training.pulses import cached_tracks
from training.setup import Setup
from training.validation import ValidationScores
from training.vocoder.settings import VocoderRunSettings
from utils.console import logger
from utils.errors import some_of
from utils.run.folder import Run
from utils.run.hardware.processes import in_turn
from utils.sizes import built_within_memory


def build_discriminators(config: VocoderRunSettings) -> dict[str, nn.Module]:
    """One network that holds all of the recipe's discriminators, if it has any."""
    if not config.model.is_adversarial or config.discriminator.is_empty:
        return {}
    sizes, audio = config.discriminator, config.audio
    build = partial(Discriminators, **dict(sizes), mels=audio.n_mels, hop_length=audio.hop_length)
    return {"discriminator": built_within_memory(build, "discriminator", sizes)}


def set_up(run: Run[VocoderRunSettings]) -> Setup[nn.Module]:
    config = run.config
    teacher = None
    if config.teacher_mels:
        check_mel_folder(config.teacher_mels, "this run", config.audio)
        teacher = TeacherMels(config.teacher_mels, config.audio)
    recordings = Recordings(config, *load_clips(run, None, teacher.checked if teacher else None))
    seconds = config.segment_frames / config.audio.frame_rate
    if short := [clip.row.id for clip in recordings.train if clip.seconds < seconds]:
        logger.info(f"Padded with silence to a segment's {seconds:.2f} s: {some_of(short)}")
    tracks = None
    if config.model.source_filter:
        with in_turn(run.accelerator.is_local_main_process):
            tracks = cached_tracks(recordings.clips, config)
    frames = config.segment_frames
    context = CONTEXT_FRAMES if config.model.wavernn else 0
    if config.model.has_envelope:  # which drops the audio's edges, and leaves their mel as context
        frames += 2 * EDGE_FRAMES
        context = 0
    dataset = partial(
        SegmentDataset,
        audio=config.audio,
        frames=frames,
        seed=config.seed,
        context=context,
        with_discriminator_segments=config.separate_discriminator_batch
        and config.model.is_adversarial,
        teacher=teacher,
        tracks=tracks,
    )
    loaders = Loaders(
        recordings, run.accelerator, dataset, collate_segments, seconds, config.validation_segments
    )
    card = vocoder_card(config.audio, config.model)
    return Setup(
        model=build_vocoder(card),
        card=card,
        loaders=loaders,
        clip_digests=recordings.identity(),
        scores=ValidationScores(recordings),
    )
