"""The languages in which Piper would give a voice other symbols than our front ends do."""

from data.text import espeak
from data.text.letter_case import has_dotless_i
from utils.settings import TextSettings

# Piper 1.8 has an unreleased espeak-ng, in which these voices' rules were rewritten.
_REWRITTEN = {"pt": "Portuguese", "pt-br": "Portuguese", "sv": "Swedish", "fa": "Persian"}


def piper_difference(settings: TextSettings) -> str | None:
    """Why Piper reads `settings.language` differently, as a sentence; `None` if it does not."""
    if settings.phonemizer in ("characters", "letters") and has_dotless_i(settings.language):
        return (
            f"In '{settings.language}', I is the capital of ı and İ that of i, and Piper reads "
            "both capitals as one letter."
        )
    if settings.phonemizer != "espeak":
        return None
    voice = espeak.voice_name(settings.language)
    if voice == "ar":
        return "Piper adds vowel marks to Arabic text before it reads it, and voxloop does not."
    if voice in _REWRITTEN:
        return (
            f"Piper's espeak-ng has other rules for {_REWRITTEN[voice]} than voxloop's "
            f"{espeak.version()}, so the two give many words different sounds."
        )
    return None
