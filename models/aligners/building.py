"""Builds either aligner from its model card."""

from functools import partial

from models.aligners.attention import AttentionAligner
from models.aligners.gaussian import GaussianAligner
from models.aligners.settings import AlignerSettings
from utils.model_folder import ModelCard
from utils.sizes import built_within_memory

AlignerModel = GaussianAligner | AttentionAligner

_MIN_ROWS = 256  # in the phone table; the spare rows take phones that a corrected corpus adds


def build_aligner(card: ModelCard) -> AlignerModel:
    """The untrained network that a card describes."""
    sizes = AlignerSettings.model_validate(card.model)
    rows = max(len(card.symbols), _MIN_ROWS)
    if sizes.method == "attention":
        build = partial(AttentionAligner, sizes, rows, card.audio.n_mels)
        return built_within_memory(build, "model", sizes)
    return GaussianAligner(sizes, len(card.symbols), rows, card.audio.n_mels)
