"""Language codes, which every tool writes in its own way."""

import re
from contextlib import suppress
from functools import cache

from babel import Locale, UnknownLocaleError
from babel.core import get_global

# The regions that espeak-ng means by a bare code, where CLDR would guess another.
_REGIONS = {"pt": "PT", "es-419": "MX", "yue": "HK"}


@cache
def language_family(code: str) -> str:
    """The short code by which other tools know a language: `en` for `en-us`, `zh` for `cmn`."""
    primary = code.lower().replace("_", "-").partition("-")[0]
    return {"cmn": "zh", "yue": "zh", "nb": "no", "eng": "en"}.get(primary, primary)


def locale_of(code: str, region: str | None = None) -> Locale | None:
    """A language with its region, or else with its likeliest one; `None` if CLDR lacks it."""
    code = code.lower().replace("_", "-")
    family = get_global("language_aliases").get(language_family(code), language_family(code))
    family = family.partition("_")[0]
    named = re.match(r"[a-z]+-([a-z]{2})(?:-|$)", code)
    likeliest = get_global("likely_subtags").get(family, "").rpartition("_")[2]
    regions = filter(None, [region, named and named[1].upper(), _REGIONS.get(code), likeliest])
    for identifier in [*(f"{family}_{country}" for country in regions), family]:
        with suppress(UnknownLocaleError, ValueError):
            return Locale.parse(identifier)
    return None
