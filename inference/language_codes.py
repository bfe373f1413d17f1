"""Matches language codes: Javanese is `jv` in ISO 639, `jw` in Whisper and `jav` in MMS."""

from collections.abc import Collection

from babel.core import get_global

from data.text.languages import language_family

# What CLDR's aliases lack: varieties that other tools file under a wider language.
_WIDER_LANGUAGES = {"hyw": "hy", "zlm": "ms"}


def standard_code(language: str) -> str:
    """The code of Unicode's CLDR for a language, without its region or script."""
    primary = _primary(language)
    return _primary(get_global("language_aliases").get(primary, primary))


def code_among(known: Collection[str], language: str) -> str | None:
    """The code in `known` for `language`, or else for the wider language that it belongs to."""
    for code in (language, _primary(language)):
        if code in known:
            return code
    wanted = standard_code(language)
    same = [code for code in known if standard_code(code) == wanted]
    related = [code for code in known if _wider(standard_code(code)) == _wider(wanted)]
    return min(same or related, key=_has_rare_script, default=None)


def _primary(code: str) -> str:
    return code.lower().replace("_", "-").partition("-")[0]


def _wider(code: str) -> str:
    return _WIDER_LANGUAGES.get(code) or language_family(code)


def _has_rare_script(code: str) -> bool:
    """Whether a code of MMS, such as `urd-script_latin`, names other writing than the usual."""
    usual_locale = get_global("likely_subtags").get(standard_code(code), "")  # as in ur_Arab_PK
    script = code.partition("-script_")[2]
    return f"_{script[:3].title()}" not in usual_locale
