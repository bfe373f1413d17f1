"""The English words for a number, as it is written in digits."""

import re
import unicodedata

from data.text.reading.number_words import digit_words, is_code, number_words

WHOLE = r"(?:[0-9]{1,3}(?:,[0-9]{3})++(?![0-9])|[0-9]++)"
NUMBER = rf"(?:{WHOLE}(?:\.[0-9]++)?|(?<![\w.])\.[0-9]++)"
VULGAR_FRACTION = "[¼-¾⅐-⅞]"
FRACTION = rf"(?:[0-9]{{1,2}}[/⁄][0-9]{{1,3}}(?![0-9/])|{VULGAR_FRACTION})"
AMOUNT = rf"(?:(?:[0-9]{{1,3}}[ -]|[0-9]{{1,3}}(?={VULGAR_FRACTION}))?{FRACTION}|{NUMBER})"
NOT_WITHIN_A_NUMBER = r"(?<![0-9])(?<![0-9][.,:/])"
DASH = "[-–−]"


def cardinal(number: int) -> str:
    return number_words(number, "en")


def ordinal(number: int) -> str:
    return number_words(number, "en", "ordinal")


def year(number: int) -> str:
    return number_words(number, "en", "numbering-year").replace("oh-", "oh ")


def digits(written: str) -> str:
    return digit_words(written, "en")


def in_pairs(written: str) -> str:
    """As a room, a flight or a house is named: "three oh four", "twelve fifty"."""
    first, last = written[:-2], written[-2:]
    if not first or is_code(written) or len(first) > 2 or written.endswith("000"):
        return number(written)
    return f"{cardinal(int(first))} {'hundred' if last == '00' else two_digits(last)}"


def two_digits(written: str) -> str:
    """The minutes of a time, or the end of a year."""
    return f"oh {cardinal(int(written))}" if written[0] == "0" else cardinal(int(written))


def number(written: str) -> str:
    """Words for a `NUMBER`."""
    whole, _, decimals = written.replace(",", "").partition(".")
    words = digits(whole) if is_code(whole) or not whole else cardinal(int(whole))
    return f"{words} point {digits(decimals)}".strip() if decimals else words


def amount(written: str) -> str:
    """Words for an `AMOUNT`, which may have a fraction."""
    spaced = re.sub(VULGAR_FRACTION, lambda sign: f" {sign[0]}", written)
    plain = unicodedata.normalize("NFKC", spaced).strip()
    parts = re.fullmatch(r"(?:(\d+)[ -]+)?(\d+)[/⁄](\d+)", plain)
    if not parts:
        return number(written)
    whole, numerator, denominator = parts[1], int(parts[2]), int(parts[3])
    name = {2: "half", 4: "quarter"}.get(denominator) or ordinal(denominator).removeprefix("one ")
    if numerator != 1:
        name = plural(name)
    if whole is None:
        return f"{cardinal(numerator)} {name}"
    count = cardinal(numerator) if numerator != 1 else "an" if name[0] == "e" else "a"
    return f"{number(whole)} and {count} {name}"


def plural(words: str) -> str:
    return re.sub("y$", "ie", re.sub("x$", "xe", words)).replace("half", "halve") + "s"


def with_british_and(words: str) -> str:
    """ "One hundred and five", where Americans say "one hundred five"."""
    small = r"(?:one|two|thr|thi|fou|for[t]|fi[vfr]|six|se[vc]|eig|nin|ten|ele|twe)[a-z-]*"
    words = re.sub(rf"\bhundred (?={small})", "hundred and ", words)
    return re.sub(
        rf"\b(thousand|[a-z]+illion) (?={small}+(?! hundred| thousand))", r"\1 and ", words
    )
