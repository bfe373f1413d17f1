"""Lets a pretrained VITS learn new symbols or a new language, where its recipe would wait.

Fine-tuning recipes hold the text encoder back, because it already reads the base's language well.
"""

from collections.abc import Sequence

from data.corpus import Corpus
from data.text.languages import language_family
from training.vits.settings import VitsRunSettings
from utils.run.folder import Run
from utils.run.parts import narrowest_part
from utils.run.settings import OptimizerSettings, PartSettings


def parts_with_new_text(run: Run[VitsRunSettings], corpus: Corpus) -> list[str]:
    """The parts that must train from step 0. A continued run keeps those that it began with."""
    if run.checkpoint:
        return run.checkpoint.card.early_parts
    if not run.pretrained:
        return []
    base = run.pretrained.card
    base_languages = set(map(language_family, base.text.languages))
    has_new_language = any(
        language_family(clip.language) not in base_languages for clip in corpus.train
    )
    if has_new_language or base.text.phonemizer != run.config.text.phonemizer:
        return ["text_encoder"]
    return ["text_encoder.embedding"] if len(corpus.symbols.symbols) > len(base.symbols) else []


def starting_at_once(settings: OptimizerSettings, early_parts: Sequence[str]) -> OptimizerSettings:
    """`settings` in which these parts start at step 0, each at the rate that it would have had."""
    early = {
        part: PartSettings(lr_scale=narrowest_part(part, settings).lr_scale) for part in early_parts
    }
    return settings.model_copy(update={"parts": settings.parts | early})
