"""The languages in which other programs would give a voice other symbols than we do."""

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
    if difference := _tone_difference(settings, "Piper"):
        return difference
    if voice in _REWRITTEN:
        return (
            f"Piper's espeak-ng has other rules for {_REWRITTEN[voice]} than voxloop's "
            f"{espeak.version()}, so the two give many words different sounds."
        )
    return None


def sherpa_onnx_difference(settings: TextSettings) -> str | None:
    """Like `piper_difference`. sherpa-onnx gets our espeak-ng's data, and so reads by its rules."""
    if settings.phonemizer == "espeak":
        return _tone_difference(settings, "sherpa-onnx")
    if has_dotless_i(settings.language):
        return f"In '{settings.language}', I is the capital of ı, and sherpa-onnx reads it as i."
    return None


def _tone_difference(settings: TextSettings, program: str) -> str | None:
    is_mandarin = espeak.voice_name(settings.language).startswith("cmn")
    if not is_mandarin or settings.language in settings.raw_tones:
        return None
    return (
        f"{program} gives Mandarin's first and fourth tones one symbol, and this model has one for "
        f"each tone. Only a model trained with text.raw_tones={settings.language} matches it."
    )
