"""Either aligner, from its card."""

from models.aligners.attention import AttentionAligner
from models.aligners.gaussian import GaussianAligner
from models.aligners.settings import AlignerSettings
from utils.model_folder import ModelCard

AlignerModel = GaussianAligner | AttentionAligner

_MIN_ROWS = 256  # the spare ones take phones that a mended corpus adds


def build_aligner(card: ModelCard) -> AlignerModel:
    """The untrained network that a card describes."""
    sizes, symbols = AlignerSettings.model_validate(card.model), len(card.symbols)
    if sizes.method == "attention":
        return AttentionAligner(sizes, max(symbols, _MIN_ROWS), card.audio.n_mels)
    return GaussianAligner(sizes, symbols, max(symbols, _MIN_ROWS), card.audio.n_mels)
